package checkout

import (
	"context"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/procsafe/procsafe/internal/disk"
)

// This file is what Force adds: git clean.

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

// holdsOwnFiles reports a path that is, or leads to, the repository or a file of its lease.
func (t Tree) holdsOwnFiles(path string) bool {
	return disk.Within(path, t.Git) || disk.Within(path, t.Common) || disk.Within(path, t.Lease) || strings.HasPrefix(path, t.Lease)
}

func removeUntracked(ctx context.Context, t Tree, untracked []string, staged index) error {
	for _, name := range untracked {
		// Git passes over a repository in a tracked directory, and over all in a submodule that has none.
		isPassedOver := path.Base(name) == ".git" || staged[path.Dir(name)].Mode == gitlinkMode
		if isPassedOver && !t.holdsOwnFiles(filepath.Join(t.Dir, name)) {
			if err := disk.RemoveTree(filepath.Join(t.Dir, name)); err != nil {
				return err
			}
		}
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
