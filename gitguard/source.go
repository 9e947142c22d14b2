package gitguard

import (
	"cmp"
	"errors"
	"path/filepath"
	"strings"
	"unicode"

	"github.com/procsafe/procsafe/gitguard/internal/gitdir"
)

// A Source says what [Repo.Sync] brings a directory to.
type Source struct {
	// URL is anything that git clone accepts. A relative path starts at this
	// process's working directory. It is stored as the remote "origin".
	URL string

	// Rev is a branch, a tag, a ref such as refs/pull/1/head, or a commit,
	// whole or abbreviated. "" means the remote's HEAD. A name that is both a
	// tag and a branch means the tag, as in git fetch.
	Rev string

	// Depth limits the history to that many commits. 0 means all of it, and
	// deepens a shallow repository.
	Depth int

	// Submodules checks out the submodules too, recursively.
	Submodules bool

	// Force declares that the directory is the runner's. Local edits, an
	// unfinished rebase or merge, and all untracked and ignored files, such as
	// .terraform, are removed, as by git clean -ffdx.
	Force bool
}

// normalized checks src. Its errors repeat neither the URL nor the revision.
func (src Source) normalized() (Source, error) {
	src.URL, src.Rev = strings.TrimSpace(src.URL), cmp.Or(strings.TrimSpace(src.Rev), "HEAD")
	switch {
	case src.URL == "":
		return src, errors.New("Source.URL is empty")
	case strings.ContainsFunc(src.URL, unicode.IsControl):
		return src, errors.New("Source.URL has a control character")
	case src.Depth < 0:
		return src, errors.New("Source.Depth is negative: 0 means all history")
	case strings.ContainsAny(src.Rev, ` :*?[\^~`) || strings.ContainsFunc(src.Rev, unicode.IsControl) ||
		strings.Contains(src.Rev, "..") || strings.Contains(src.Rev, "@{"):
		return src, errors.New("Source.Rev is not a valid revision: give the name of a branch, a tag, a ref or a commit")
	}
	if isRelativePath(src.URL) {
		var err error
		src.URL, err = filepath.Abs(src.URL)
		return src, err
	}
	return src, nil
}

// isRelativePath follows git: a colon before the first slash makes a URL. A
// name that does not exist here may be one that url.*.insteadOf rewrites.
func isRelativePath(url string) bool {
	first, _, _ := strings.Cut(url, "/")
	return !filepath.IsAbs(url) && !strings.Contains(first, ":") && (gitdir.Exists(url) || gitdir.Exists(url+".git"))
}

// mayBeCommit reports whether Rev has the form of a commit's name.
func (src Source) mayBeCommit() bool {
	const shortestAbbreviation = 4
	return len(src.Rev) >= shortestAbbreviation && gitdir.IsHex(strings.ToLower(src.Rev))
}
