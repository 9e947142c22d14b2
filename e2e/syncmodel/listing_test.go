//go:build linux

package syncmodel

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Git's modes.
const (
	regular    = "100644"
	executable = "100755"
	symlink    = "120000"
	gitlink    = "160000"
)

// An entry is what is at a path: on the disk, with its bytes; in an index or a tree, with its object's id.
// The zero value is nothing.
type entry struct{ mode, data string }

func (e entry) String() string {
	if e == (entry{}) {
		return "nothing"
	}
	return fmt.Sprintf("%s %.60q (%d bytes)", e.mode, e.data, len(e.data))
}

// A listing has no directories, only what is in them.
type listing map[string]entry

func (l listing) has(path string) bool { return l[path] != entry{} }

func (l listing) paths() []string { return slices.Sorted(maps.Keys(l)) }

// differences returns the paths at which the two are not the same.
func differences(a, b listing) []string {
	both := listing{}
	maps.Copy(both, a)
	maps.Copy(both, b)
	return slices.DeleteFunc(both.paths(), func(path string) bool { return a[path] == b[path] })
}

// within reports whether path is dir or lies below it.
func within(path, dir string) bool { return dir == "." || strings.HasPrefix(path+"/", dir+"/") }

// collides reports whether path is one of the others, or is above or below one.
func collides(path string, others []string) bool {
	return slices.ContainsFunc(others, func(other string) bool { return within(path, other) || within(other, path) })
}

// list returns the files and links below root, and the directories that hold a .git.
// An orphan may be at work there, so what vanishes meanwhile is left out.
func list(root string) (files listing, repos []string) {
	files = listing{}
	_ = filepath.WalkDir(root, func(path string, d fs.DirEntry, err error) error {
		name, _ := filepath.Rel(root, path)
		switch {
		case err != nil:
		case d.Name() == ".git":
			repos = append(repos, filepath.Dir(name))
			if d.IsDir() {
				return fs.SkipDir
			}
		case d.Type() == fs.ModeSymlink:
			if target, err := os.Readlink(path); err == nil {
				files[name] = entry{symlink, target}
			}
		case !d.IsDir():
			info, statErr := d.Info()
			if data, err := os.ReadFile(path); err == nil && statErr == nil {
				files[name] = entry{regular, string(data)}
				if info.Mode()&0o100 != 0 {
					files[name] = entry{executable, string(data)}
				}
			}
		}
		return nil
	})
	return files, repos
}

// The formats of git's listings, by the column that holds the object's id.
const (
	lsFiles = 1
	lsTree  = 2
)

// read adds the output of "git ls-files -sz" or "git ls-tree -rz" in a repository.
func (l listing) read(repo, output string, format int) listing {
	for line := range strings.SplitSeq(output, "\x00") {
		if head, path, ok := strings.Cut(line, "\t"); ok {
			columns := strings.Fields(head)
			l[filepath.Join(repo, path)] = entry{columns[0], columns[format]}
		}
	}
	return l
}
