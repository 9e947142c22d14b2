package gitdir

import (
	"github.com/procsafe/procsafe/internal/disk"

	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// A walker lists directories. It keeps the first error and goes on, since one
// unreadable directory should not hide the rest.
type walker struct{ err error }

// list returns dir's entries, unsorted. Callers descend only into entries
// whose own type is directory, so no symbolic link is ever followed.
func (w *walker) list(dir string) []fs.DirEntry {
	file, err := os.OpenFile(dir, listFlags, 0)
	var entries []fs.DirEntry
	if err == nil {
		defer file.Close()
		entries, err = file.ReadDir(-1)
	}
	if w.err == nil && !disk.IsAbsent(err) {
		w.err = err
	}
	return entries
}

func (w *walker) subdirs(dir string) []string {
	var dirs []string
	for _, entry := range w.list(dir) {
		if entry.IsDir() {
			dirs = append(dirs, filepath.Join(dir, entry.Name()))
		}
	}
	return dirs
}

// files visits every regular file below dir.
func (w *walker) files(dir string, visit func(dir string, entry fs.DirEntry)) {
	for _, entry := range w.list(dir) {
		if entry.IsDir() {
			w.files(filepath.Join(dir, entry.Name()), visit)
		} else if entry.Type().IsRegular() {
			visit(dir, entry)
		}
	}
}

// gitDirs returns git and the git directories of the work trees and
// submodules that are kept inside it.
func (w *walker) gitDirs(git string) []string {
	dirs := []string{git}
	for _, sub := range w.subdirs(git) {
		switch filepath.Base(sub) {
		case "worktrees":
			for _, worktree := range w.worktreeEntries(sub) {
				dirs = append(dirs, w.gitDirs(worktree)...)
			}
		case "modules":
			dirs = append(dirs, w.modules(sub)...)
		}
	}
	return dirs
}

// worktreeEntries leaves out the work trees themselves, which some keep in a
// bare repository's worktrees directory.
func (w *walker) worktreeEntries(dir string) []string {
	return slices.DeleteFunc(w.subdirs(dir), func(entry string) bool { return disk.Exists(filepath.Join(entry, ".git")) })
}

// modules descends until it meets a git directory, since a submodule's name
// may have slashes.
func (w *walker) modules(dir string) []string {
	var dirs []string
	for _, sub := range w.subdirs(dir) {
		if slices.ContainsFunc(w.list(sub), marksGitDir) {
			dirs = append(dirs, w.gitDirs(sub)...)
		} else {
			dirs = append(dirs, w.modules(sub)...)
		}
	}
	return dirs
}

func marksGitDir(entry fs.DirEntry) bool {
	switch entry.Name() {
	case "HEAD", "HEAD.lock", "config", "config.lock":
		return entry.Type().IsRegular()
	}
	return false
}

// allGitDirs also covers a linked work tree whose git directory is not kept
// inside the common one.
func (w *walker) allGitDirs(l Layout) []string {
	dirs := w.gitDirs(l.Common)
	if !slices.Contains(dirs, l.Git) {
		dirs = append(dirs, w.gitDirs(l.Git)...)
	}
	return dirs
}

// IsOwnGitDir reports whether the submodule directory dir, in the git
// directory parent, neither lies in another submodule's nor merely contains
// one. A remote chooses the names, and can choose "a" beside "a/objects".
func IsOwnGitDir(parent, dir string) bool {
	var w walker
	for _, other := range w.modules(filepath.Join(parent, "modules")) {
		if other == dir {
			return true
		}
		if disk.Within(other, dir) || disk.Within(dir, other) {
			return false
		}
	}
	return w.err == nil
}
