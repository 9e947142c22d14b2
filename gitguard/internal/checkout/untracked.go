package checkout

// This file is the whole answer to "what would this checkout lose?". It changes nothing.

import (
	"context"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/procsafe/procsafe/gitguard/internal/gitdir"

	"github.com/procsafe/procsafe/internal/disk"
)

// This file is what Force adds: git clean, but only if it would find something.

// spared returns the paths that Force must not clean. Git spares a git directory only by the name .git, and
// removing the lease would make a second one.
func (t Tree) spared() (names []string) {
	if info, err := os.Lstat(filepath.Join(t.Dir, VolumeDirectory)); err == nil && info.IsDir() && !t.isSubmodule() {
		names = append(names, VolumeDirectory)
	}
	for _, dir := range []string{t.Git, t.Common} {
		if relative, err := filepath.Rel(t.Dir, dir); err == nil && filepath.IsLocal(relative) {
			first, _, _ := strings.Cut(filepath.ToSlash(relative), "/") // a nested repository is removed as a whole
			names = append(names, first)
		}
	}
	return names
}

func removeUntracked(ctx context.Context, t Tree, tracked []gitdir.IndexEntry) error {
	if t.Mode != Force || !viewOf(t).hasUntracked(tracked, t.spared()) {
		return nil
	}
	args := []string{"clean", "--quiet", "-ffdx"}
	for _, name := range t.spared() {
		args = append(args, "--exclude=/"+literalPattern(name))
	}
	if lease, err := filepath.Rel(t.Dir, t.Lease); err == nil && filepath.IsLocal(lease) {
		args = append(args, "--exclude=/"+literalPattern(filepath.ToSlash(lease))+"*")
	}
	_, err := t.git(ctx, args...)
	if ExitStatus(err) > 0 {
		disk.MakeRemovable(t.Dir, t.Git) // a Go module cache, for one, is read-only
		_, err = t.git(ctx, args...)
	}
	return err
}

// hasUntracked reports whether the index lacks any file or directory. It does not look into submodules.
func (v *view) hasUntracked(tracked []gitdir.IndexEntry, spared []string) bool {
	type listed struct{ dir, name string }
	known, dirs := make(map[listed]bool, len(tracked)), map[string]bool{".": true}
	for _, staged := range tracked {
		dir := path.Dir(staged.Name)
		for known[listed{dir, path.Base(staged.Name)}] = true; !dirs[dir]; dir = path.Dir(dir) {
			dirs[dir] = true
		}
	}
	for _, name := range append(spared, ".git") {
		known[listed{".", name}] = true
	}
	for dir := range dirs {
		if !v.hasDirectory(dir) {
			continue
		}
		files, err := os.ReadDir(v.full(dir))
		if err != nil || slices.ContainsFunc(files, func(file fs.DirEntry) bool {
			return !known[listed{dir, file.Name()}] && (!file.IsDir() || !dirs[path.Join(dir, file.Name())])
		}) {
			return true
		}
	}
	return false
}
