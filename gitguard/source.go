package gitguard

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/procsafe/procsafe/gitguard/internal/checkout"
	"github.com/procsafe/procsafe/gitguard/internal/gitdir"
	"github.com/procsafe/procsafe/internal/disk"
)

// A Source says what [Repo.Sync] brings a directory to.
type Source struct {
	// URL is anything that git clone accepts. A relative path starts at this
	// process's working directory. It is stored as the remote "origin". An http
	// or https user and password go to a file that only the owner can read, and serve
	// submodules, Git LFS and a fork on that host.
	URL string

	// Rev is a branch, a tag, a ref such as refs/pull/1/head, or a commit,
	// whole or abbreviated. "" means the remote's HEAD. A name that is both a
	// tag and a branch means the tag, as in git fetch.
	//
	// It updates origin/BRANCH for a branch. A whole commit id that is present needs no network; an
	// abbreviated one needs all branches and tags, at full depth.
	Rev string

	// Depth limits the history to that many commits. 0 means all of it, and
	// deepens a shallow repository.
	Depth int

	// Submodules checks out the submodules too, recursively.
	//
	// A submodule.NAME.url that you have set is tried before the one in .gitmodules. A submodule's
	// files go when it leaves the commit or this is turned off, unless its update is "none" or Sync did
	// not check them out.
	Submodules bool

	// Force declares that the directory is the runner's. Local edits, an
	// unfinished rebase or merge, and all untracked and ignored files, such as
	// .terraform, are removed, as by git clean -ffdx.
	Force bool

	// Discard resets edits and deletions of tracked files, and ends an unfinished
	// rebase or merge. Untracked and ignored files, such as plans and .terraform,
	// stay. One whose path the commit takes is moved to procsafe.displaced in the
	// git directory, or gives [ErrLocalChanges] if it is a *.tfstate.
	Discard bool

	// Branch is a local branch to move to the commit and leave HEAD on. It tracks the
	// remote's branch, if Rev names one. "" means a detached HEAD.
	Branch string

	// Tags fetches all the remote's tags. With Force or Discard, tags that the
	// remote has moved are moved, and those that it lacks are deleted. A whole commit
	// id that is here already needs no network, and so brings no tags.
	Tags bool

	// Merge is a revision, such as a pull request's head, to merge into Rev. The
	// result is always a new commit with Rev as first parent and Merge as second,
	// whose id depends on those two alone. History is fetched past Depth as far as
	// the merge needs. [ErrConflict] leaves the work tree as it was. It needs git 2.38.
	Merge string

	// MergeURL is where Merge is fetched from, such as a fork. "" means URL.
	MergeURL string
}

func (src Source) mode() checkout.Mode {
	switch {
	case src.Force:
		return checkout.Force
	case src.Discard:
		return checkout.Discard
	}
	return checkout.Keep
}

// normalized checks src. Its errors repeat neither a URL nor a revision.
func (src Source) normalized() (Source, error) {
	for _, field := range []*string{&src.URL, &src.Rev, &src.Branch, &src.Merge, &src.MergeURL} {
		*field = strings.TrimSpace(*field)
	}
	src.Rev = cmp.Or(src.Rev, "HEAD")
	const revisions = " is not a valid revision: give the name of a branch, a tag, a ref or a commit"
	switch {
	case src.URL == "":
		return src, errors.New("Source.URL is empty")
	case strings.ContainsFunc(src.URL, unicode.IsControl):
		return src, errors.New("Source.URL has a control character")
	case strings.ContainsFunc(src.MergeURL, unicode.IsControl) || strings.HasPrefix(src.MergeURL, "-"):
		return src, errors.New("Source.MergeURL has a control character or begins with a dash")
	case src.MergeURL != "" && src.Merge == "":
		return src, errors.New("Source.MergeURL is set without Source.Merge: name the revision to fetch from it")
	case src.Depth < 0:
		return src, errors.New("Source.Depth is negative: 0 means all history")
	case !gitdir.IsRefName(src.Rev):
		return src, errors.New("Source.Rev" + revisions)
	case !gitdir.IsRefName(src.Merge):
		return src, errors.New("Source.Merge" + revisions)
	case src.Branch != "" && !isBranchName(src.Branch):
		return src, errors.New("Source.Branch is not a valid name for a branch: see git check-ref-format")
	}
	for _, url := range []*string{&src.URL, &src.MergeURL} {
		if *url != "" && isRelativePath(*url) {
			var err error
			if *url, err = filepath.Abs(*url); err != nil {
				return src, err
			}
		}
	}
	if filepath.IsAbs(src.URL) && disk.Exists(src.URL) && !disk.IsDir(src.URL) {
		src.Depth = 0 // a bundle has no depths, and git fetch can look for one without end
	}
	if src.MergeURL == src.URL {
		src.MergeURL = ""
	}
	return src, nil
}

func isBranchName(name string) bool {
	return gitdir.IsRefName(name) && name != "HEAD" && name != "@" && !strings.HasPrefix(name, "-") && !strings.HasSuffix(name, ".") &&
		!slices.ContainsFunc(strings.Split(name, "/"), func(part string) bool {
			return part == "" || strings.HasPrefix(part, ".") || strings.HasSuffix(part, ".lock")
		})
}

// coneOf checks Options.Sparse.
func coneOf(sparse []string) (checkout.Cone, error) {
	if sparse == nil {
		return nil, nil
	}
	cone := checkout.Cone{}
	for i, dir := range sparse {
		clean := path.Clean(dir)
		if dir == "" || !filepath.IsLocal(clean) || strings.ContainsFunc(dir, unicode.IsControl) ||
			slices.Contains(strings.Split(strings.ToLower(clean), "/"), ".git") {
			return nil, fmt.Errorf("Options.Sparse[%d] is not a directory in the work tree: give a relative path, such as envs/prod", i)
		}
		cone = append(cone, clean)
	}
	if slices.Contains(cone, ".") {
		return nil, nil
	}
	return cone, nil
}

// isRelativePath follows git: a colon before the first slash makes a URL. A
// name that does not exist here may be one that url.*.insteadOf rewrites.
func isRelativePath(url string) bool {
	first, _, _ := strings.Cut(url, "/")
	return !filepath.IsAbs(url) && !strings.Contains(first, ":") && (disk.Exists(url) || disk.Exists(url+".git"))
}
