package checkout

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/procsafe/procsafe/gitguard/internal/gitdir"
	"github.com/procsafe/procsafe/internal/atomicfile"
	"github.com/procsafe/procsafe/internal/groupdir"
)

// A Submodule is a tree within another, and what its parent's commit asks of it.
// It goes through the same steps: git submodule update would overwrite ignored files.
type Submodule struct {
	Tree
	URL     string
	Commit  string
	Shallow bool // .gitmodules recommends a depth of 1
}

// Submodules registers the gitlinks in the cone that .gitmodules names, unless
// their update is "none", and connects each to its git directory.
func Submodules(ctx context.Context, parent Tree, parentURL string, cone Cone) (submodules []Submodule, err error) {
	info, file, err := lstatInTree(parent, ".gitmodules")
	if info == nil || !info.Mode().IsRegular() {
		return nil, err
	}
	declared, err := readSettings(ctx, parent, file)
	if err != nil {
		return nil, err
	}
	config, err := readSettings(ctx, parent, parent.configFile())
	if err != nil {
		return nil, err
	}
	index, err := listIndex(ctx, parent)
	if err != nil {
		return nil, err
	}
	for _, key := range slices.Sorted(maps.Keys(declared)) {
		section, isPath := strings.CutSuffix(key, ".path")
		name, isSubmodule := strings.CutPrefix(section, "submodule.")
		place, update := declared.last(key), settings{section: append(declared[section+".update"], config[section+".update"]...)}
		if !isPath || !isSubmodule || index[place].mode != gitlinkMode || !cone.holds(place) || update.last(section) == "none" {
			continue
		}
		sub := Submodule{Commit: index[place].object, Shallow: declared.last(section+".shallow") == "true"}
		if sub.Tree, err = submoduleTree(parent, name, place); err != nil {
			return nil, err
		}
		if sub.URL = resolveURL(parentURL, declared.last(section+".url")); sub.URL == "" {
			return nil, refusal(fmt.Sprintf("the submodule %q has no valid URL in .gitmodules", sub.Name))
		}
		public, _ := splitPassword(sub.URL)
		if err := config.set(ctx, parent, section+".url", public); err != nil {
			return nil, err
		}
		if err := config.set(ctx, parent, section+".active", "true"); err != nil {
			return nil, err
		}
		submodules = append(submodules, sub)
	}
	return submodules, nil
}

// submoduleTree checks the name and the path, which the remote chose.
func submoduleTree(parent Tree, name, place string) (Tree, error) {
	dir, git := filepath.Join(parent.Dir, place), filepath.Join(parent.Git, "modules", name)
	inside, err := staysInTree(parent, place)
	if err != nil {
		return Tree{}, err
	}
	if !inside || !filepath.IsLocal(name) || path.Clean(name) != strings.TrimSuffix(name, "/") || name == "." ||
		strings.ContainsFunc(name+place, unicode.IsControl) || gitdir.RealPath(dir) != dir || gitdir.RealPath(git) != git {
		return Tree{}, refusal("a submodule of " + parent.Dir + " has a name or a path that leads elsewhere")
	}
	if info, err := os.Lstat(filepath.Join(dir, ".git")); err == nil && info.IsDir() {
		git = filepath.Join(dir, ".git") // it was cloned in place
	}
	sub := parent
	sub.Layout, sub.Dir, sub.Name, sub.explicit = gitdir.Layout{Git: git, Common: git}, dir, path.Join(parent.Name, place), true
	return sub, nil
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

// Connect makes the submodule's directory lead to its git directory, which
// [Initialize] then completes.
func Connect(ctx context.Context, parent, sub Tree) error {
	gitfile := filepath.Join(sub.Dir, ".git")
	if sub.Git == gitfile {
		return nil
	}
	if !gitdir.IsOwnGitDir(parent.Git, sub.Git) {
		return refusal("the git directory of the submodule " + sub.Dir + " overlaps another's")
	}
	for _, dir := range []string{sub.Dir, sub.Git} {
		if err := groupdir.MkdirAll(dir, 0o777); err != nil {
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
	files, err := os.ReadDir(sub.Dir)
	if err != nil {
		return err
	}
	// An index without its files would make them look deleted on purpose.
	if !slices.ContainsFunc(files, func(file fs.DirEntry) bool { return file.Name() != ".git" }) {
		if err := sub.discard(ctx, sub.Git, filepath.Join(sub.Git, "index"), "the submodule's directory was empty"); err != nil {
			return err
		}
	}
	target, _ := filepath.Rel(sub.Dir, sub.Git) // both are absolute
	return atomicfile.Write(gitfile, []byte("gitdir: "+filepath.ToSlash(target)+"\n"), 0o666)
}
