package gitguard

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strings"

	"github.com/procsafe/procsafe/gitguard/internal/checkout"
	"github.com/procsafe/procsafe/gitguard/internal/gitdir"
	"github.com/procsafe/procsafe/internal/cmdutil"
	"github.com/procsafe/procsafe/internal/disk"
)

// claimDirectory makes sure that there is a git directory, however empty, to
// hold the lease and the turn of the Syncs. It refuses a directory that is not ours.
func (r *Repo) claimDirectory(ctx context.Context, force bool) (location, error) {
	at, err := r.locate()
	dotGit := filepath.Join(at.dir, ".git")
	badGitfile := errors.Is(err, gitdir.ErrBadGitfile)
	switch {
	case at.Bare:
		return at, fmt.Errorf("%s is a bare repository, with no work tree to sync: fetch into it with Git", at.dir)
	case badGitfile && !force:
		return at, fmt.Errorf("%w: repair it, or Sync with Source.Force to start a new repository", err)
	case err != nil && !badGitfile && !errors.Is(err, gitdir.ErrNone):
		return at, err
	case err == nil && at.Complete():
		return at, nil
	}
	// In this order: another Sync begins the repository before it writes files.
	occupied, err := holdsFiles(at)
	if err != nil {
		return at, err
	}
	if occupied && !slices.ContainsFunc([]string{"HEAD", "objects", "config", checkout.ProgressName}, func(name string) bool {
		return disk.Exists(filepath.Join(dotGit, name))
	}) {
		switch {
		case holdsHome(at.dir, r.opts.Env):
			return at, fmt.Errorf("%s is or holds a home directory, and is not a git repository: use a directory of its own", at.dir)
		case !force:
			return at, fmt.Errorf("%s is not empty and is not a git repository: "+
				"use another directory, or Sync with Source.Force to replace what it holds", at.dir)
		}
	}
	// Another Sync may be doing the same. Its directory is not empty for long.
	if badGitfile && os.Remove(dotGit) == nil {
		r.log.InfoContext(ctx, "repaired the repository", "path", dotGit, "reason", "it led to no git directory")
	}
	if err := disk.MkdirAll(dotGit, 0o777); err != nil {
		return at, err
	}
	return r.locate()
}

func holdsFiles(at location) (bool, error) {
	entries, err := os.ReadDir(at.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return slices.ContainsFunc(entries, func(entry fs.DirEntry) bool {
		path := filepath.Join(at.dir, entry.Name())
		isLease := at.lease != "" && (strings.HasPrefix(path, at.lease) || disk.Within(path, at.lease))
		return entry.Name() != ".git" && entry.Name() != checkout.VolumeDirectory && !isLease
	}), err
}

// holdsHome recognises where a path leads when a variable in it is unset: the
// root, or a home directory. Force must not empty those.
func holdsHome(dir string, env []string) bool {
	own, _ := os.UserHomeDir() // there may be none
	homes := []string{own, cmdutil.Getenv(env, "HOME")}
	if current, err := user.Current(); err == nil {
		homes = append(homes, current.HomeDir)
	}
	return dir == filepath.Dir(dir) || slices.ContainsFunc(homes, func(home string) bool {
		return filepath.IsAbs(home) && disk.Within(dir, disk.RealPath(home))
	})
}
