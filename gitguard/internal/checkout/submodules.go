package checkout

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/procsafe/procsafe/gitguard/internal/gitdir"
	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/internal/shelf"
)

// A Submodule is a tree within another, and what its parent's commit asks of it.
// It goes through the same steps: git submodule update would overwrite ignored files.
type Submodule struct {
	Tree
	Origins []Origin // to try in turn
	Commit  string
	Shallow bool // .gitmodules recommends a depth of 1

	place string // in its parent
}

// An Origin is a URL without its login, and the logins to use with it.
type Origin struct {
	URL    string
	Logins []Login
}

// Submodules registers the gitlinks in the cone that .gitmodules names, unless their update is "none". Call it
// after [CheckOut].
func Submodules(ctx context.Context, parent Tree, parentURL string, cone Cone) (submodules []Submodule, err error) {
	files := parent.record.staged // as with git, a gitlink that a person has staged counts
	if !files[".gitmodules"].isFile() {
		return nil, nil
	}
	declared, err := listSettings(ctx, parent, "--no-includes", "--blob", files[".gitmodules"].object)
	if err != nil {
		return nil, err
	}
	for _, key := range slices.Sorted(maps.Keys(declared)) {
		section, isPath := strings.CutSuffix(key, ".path")
		name, isSubmodule := strings.CutPrefix(section, "submodule.")
		place, update := declared.last(key), cmp.Or(parent.config.last(section+".update"), declared.last(section+".update"))
		isTaken := slices.ContainsFunc(submodules, func(other Submodule) bool { return other.place == place })
		if !isPath || !isSubmodule || isTaken || files[place].mode != gitlinkMode || !cone.holds(place) || update == "none" {
			continue
		}
		sub := Submodule{Commit: files[place].object, Shallow: declared.last(section+".shallow") == "true", place: place}
		if sub.Tree, err = submoduleTree(parent, name, place); err != nil {
			return nil, err
		}
		if err := sub.register(ctx, parent, section, resolveURL(parentURL, declared.last(section+".url"))); err != nil {
			return nil, err
		}
		submodules = append(submodules, sub)
	}
	return submodules, nil
}

// register puts the declared URL in the parent's config, unless that has one which no Sync has put there.
func (s *Submodule) register(ctx context.Context, parent Tree, section, declared string) error {
	if declared == "" {
		return refusal(fmt.Sprintf("the submodule %q has no valid URL in .gitmodules", s.Name))
	}
	urlKey, ownKey, urls := section+".url", section+".procsafeurl", []string{declared}
	if registered := parent.config.last(urlKey); !slices.Contains([]string{"", declared, parent.config.last(ownKey)}, registered) {
		urls = []string{registered, declared} // a person's choice, or out of date
	}
	for _, url := range urls {
		public, login, err := SplitLogin(url)
		if err != nil {
			return err
		}
		logins := append(slices.Clip(s.Logins), login)
		if login.hasPassword {
			logins = append([]Login{login}, s.Logins...)
		}
		s.Origins = append(s.Origins, Origin{public, logins})
	}
	err := parent.config.set(ctx, parent, section+".active", "true")
	if len(urls) == 1 {
		err = cmp.Or(err, parent.config.set(ctx, parent, urlKey, s.Origins[0].URL), parent.config.set(ctx, parent, ownKey, s.Origins[0].URL))
	}
	return err
}

// submoduleTree checks the name and the path, which the remote chose, and finds the git directory.
func submoduleTree(parent Tree, name, place string) (Tree, error) {
	dir, modules := filepath.Join(parent.Dir, place), filepath.Join(parent.Git, "modules")
	git := filepath.Join(modules, name)
	if !filepath.IsLocal(place) || !filepath.IsLocal(name) || path.Clean(name) != strings.TrimSuffix(name, "/") || name == "." ||
		strings.ContainsFunc(name+place, unicode.IsControl) || disk.RealPath(dir) != dir || disk.RealPath(git) != git {
		return Tree{}, refusal("a submodule of " + parent.Dir + " has a name or a path that leads elsewhere")
	}
	found, err := gitdir.Resolve(dir)
	switch {
	case err == nil && found.Git == filepath.Join(dir, ".git"): // it was cloned in place
		git = found.Git
	case err == nil && disk.Within(modules, found.Git) && worksIn(found.Git) == dir: // its name may have changed
		git = found.Git
	case !gitdir.IsOwnGitDir(parent.Git, git) || worksIn(git) != "" && worksIn(git) != dir:
		// Another submodule has or had that name, or one above or below it.
		git = filepath.Join(modules, "procsafe-"+shelf.Digest(name, place))
	}
	return parent.below(place, gitdir.Layout{Git: git, Common: git}), nil
}

var workTreeSetting = regexp.MustCompile(`(?m)^\s*worktree = "?(.*?)"?$`)

// worksIn returns the work tree that a submodule's git directory serves now, or "".
func worksIn(git string) string {
	config, _ := os.ReadFile(filepath.Join(git, "config")) // a damaged one serves none
	if match := workTreeSetting.FindSubmatch(config); match != nil {
		dir := filepath.Join(git, string(match[1]))
		if found, err := gitdir.Resolve(dir); err == nil && found.Git == git {
			return dir
		}
	}
	return ""
}

// resolveURL applies a URL that begins with ./ or ../ to the parent's. It
// returns "" for one that is empty, looks like an option, or climbs past the host.
func resolveURL(parent, url string) string {
	if strings.HasPrefix(url, "-") || strings.ContainsFunc(url, unicode.IsControl) {
		return ""
	}
	if !strings.HasPrefix(url, "./") && !strings.HasPrefix(url, "../") {
		return url
	}
	host, dir := "", parent
	if scheme, rest, found := strings.Cut(parent, "://"); found {
		authority, _, _ := strings.Cut(rest, "/")
		host, dir = scheme+"://"+authority+"/", strings.TrimPrefix(rest[len(authority):], "/")
	} else if before, after, found := strings.Cut(parent, ":"); found && !strings.Contains(before, "/") {
		host, dir = before+":", after
	}
	joined := path.Join(filepath.ToSlash(dir), url)
	if strings.HasPrefix(joined+"/", "../") {
		return ""
	}
	return host + joined
}

// Connect makes the submodule's directory lead to its git directory, which [Initialize] then completes.
func Connect(ctx context.Context, sub Tree) error {
	gitfile := filepath.Join(sub.Dir, ".git")
	if sub.Git == gitfile {
		return nil
	}
	for _, dir := range []string{sub.Dir, sub.Git} {
		if err := disk.MkdirAll(dir, 0o777); err != nil {
			return err
		}
	}
	found, err := gitdir.Resolve(sub.Dir)
	if err == nil && found.Git == sub.Git {
		return nil
	}
	if err == nil && !found.Bare && sub.Mode != Force {
		return refusal(gitfile + " leads to another repository than the submodule's: remove it, or set Source.Force")
	}
	if !disk.Exists(gitfile) {
		if err := forgetFiles(ctx, sub); err != nil {
			return err
		}
	}
	target, _ := filepath.Rel(sub.Dir, sub.Git) // both are absolute
	return disk.Replace(gitfile, []byte("gitdir: "+filepath.ToSlash(target)+"\n"), 0o666)
}

// forgetFiles is for a submodule that comes back. Its old index and HEAD would make the files look deleted on purpose,
// and whatever is there now an edit.
func forgetFiles(ctx context.Context, sub Tree) (err error) {
	if !sub.Recognizable() {
		return nil
	}
	if sub, err = Open(sub); err != nil {
		return err
	}
	head, err := sub.commitOf(ctx, "HEAD")
	if head == "" || err != nil {
		return nil //nolint:nilerr // the repairs that follow deal with it
	}
	staged, _ := readIndex(ctx, sub) // one that cannot be read tells nothing
	files := viewOf(sub)
	for _, entry := range staged {
		if file, exists := files.stat(entry.Name); exists && entry.Describes(file) {
			return nil // only the link was lost
		}
	}
	if err := saveLocalCommits(ctx, sub, head, ""); err != nil {
		return err
	}
	if _, err := sub.git(ctx, "symbolic-ref", "HEAD", unbornBranch); err != nil {
		return err
	}
	return sub.discard(ctx, sub.Git, filepath.Join(sub.Git, "index"), "the submodule's files were gone")
}
