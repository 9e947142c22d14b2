package gitguard

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/procsafe/procsafe/gitguard/internal/gitdir"
)

// claimDirectory makes sure that there is a git directory, however empty, to
// hold the lease and the turn of the Syncs.
func (r *Repo) claimDirectory(ctx context.Context, force bool) (site, error) {
	at, err := r.locate()
	dotGit := filepath.Join(at.dir, ".git")
	switch {
	case at.Bare:
		return at, fmt.Errorf("%s is a bare repository, with no work tree to sync: fetch into it with Git", at.dir)
	case errors.Is(err, gitdir.ErrBadGitfile) && force:
		// Another Sync may be doing the same. Its directory is not empty for long.
		if err := os.Remove(dotGit); err == nil {
			r.logRepair(ctx, dotGit, "it led to no git directory")
		}
	case errors.Is(err, gitdir.ErrBadGitfile):
		return at, fmt.Errorf("%w: repair it, or set Source.Force to start a new repository", err)
	case err != nil && !errors.Is(err, gitdir.ErrNone):
		return at, err
	case err == nil && at.Complete():
		return at, nil
	}
	if !force {
		// In this order: another Sync begins the repository before it writes files.
		occupied, err := holdsFiles(at)
		if err != nil {
			return at, err
		}
		if occupied && !slices.ContainsFunc([]string{"HEAD", "objects", "config"}, func(name string) bool {
			return gitdir.Exists(filepath.Join(dotGit, name))
		}) {
			return at, fmt.Errorf("%s is not empty and is not a git repository: use another directory, or set Source.Force to replace what it holds", at.dir)
		}
	}
	if err := os.MkdirAll(dotGit, 0o777); err != nil {
		return at, err
	}
	return r.locate()
}

func holdsFiles(at site) (bool, error) {
	entries, err := os.ReadDir(at.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return slices.ContainsFunc(entries, func(entry fs.DirEntry) bool {
		path := filepath.Join(at.dir, entry.Name())
		isLease := at.lease != "" && (strings.HasPrefix(path, at.lease) || gitdir.Within(path, at.lease))
		return entry.Name() != ".git" && entry.Name() != volumeDirectory && !isLease
	}), err
}

// volumeDirectory is at the top of a fresh ext4 volume, and belongs to root.
const volumeDirectory = "lost+found"

// checkWorkTree refuses a repository whose files git keeps in another
// directory, as in a copy of one with an absolute core.worktree.
func (s *syncer) checkWorkTree(ctx context.Context, t tree) error {
	top, err := s.in(ctx, t, "rev-parse", "--show-toplevel")
	if exitStatus(err) > 0 {
		return nil // it is yet to be made, or the next command says what is wrong
	} else if err != nil {
		return err
	}
	theirs, theirErr := os.Stat(top)
	if ours, err := os.Stat(t.dir); err != nil || theirErr == nil && os.SameFile(ours, theirs) {
		return err
	}
	return fmt.Errorf("the repository in %s has its work tree in %s: sync that, or unset core.worktree", t.dir, top)
}

const urlKey, fetchKey = "remote.origin.url", "remote.origin.fetch"

// initialize completes the repository and points origin at the URL.
func (s *syncer) initialize(ctx context.Context, t tree) error {
	// By file, since git does not answer for a repository that lacks a part.
	out, err := s.in(ctx, t, "config", "--file", filepath.Join(t.Common, "config"), "-z", "--get-regexp",
		`^(remote\.origin\.(url|fetch)|extensions\.(refstorage|objectformat))$`)
	if err != nil && exitStatus(err) != 1 {
		return err
	}
	settings := map[string][]string{}
	for _, entry := range splitZ(out) {
		key, value, _ := strings.Cut(entry, "\n")
		settings[key] = append(settings[key], value)
	}
	var steps [][]string
	// The URL is written last, so without it the first git init may not have ended.
	if (len(settings[urlKey]) == 0 || !t.Complete()) && t.Git == filepath.Join(t.dir, ".git") {
		steps = append(steps, initCommand(settings))
	}
	if len(settings[fetchKey]) == 0 {
		steps = append(steps, []string{"config", "--local", "--replace-all", fetchKey, "+refs/heads/*:refs/remotes/origin/*"})
	}
	if urls := settings[urlKey]; len(urls) == 0 || urls[0] != s.src.URL {
		steps = append(steps, []string{"config", "--local", "--replace-all", "--", urlKey, s.src.URL})
	}
	for _, args := range steps {
		if _, err := s.in(ctx, t, args...); err != nil {
			return s.explainBySecondOpinion(ctx, err)
		}
	}
	return nil
}

// initCommand keeps the formats of a repository that has lost its HEAD. Git
// would take it for a new one, and apply its defaults.
func initCommand(settings map[string][]string) []string {
	args := []string{"init", "--quiet"}
	if len(settings[urlKey]) > 0 {
		args = append([]string{"-c", "init.defaultRefFormat=files", "-c", "init.defaultObjectFormat=sha1"}, args...)
	}
	for _, format := range settings["extensions.refstorage"] {
		args = append(args, "--ref-format="+format)
	}
	for _, format := range settings["extensions.objectformat"] {
		args = append(args, "--object-format="+format)
	}
	return args
}

// explainBySecondOpinion asks another command when git config fails without
// a cause: it does not say why it rejects a repository.
func (s *syncer) explainBySecondOpinion(ctx context.Context, err error) error {
	if exitStatus(err) == 128 && causeOf(err).Text == "" {
		if _, better := s.in(ctx, s.top, "rev-parse", "--git-dir"); causeOf(better).Text != "" {
			return better
		}
	}
	return err
}

// adoptSHA256 changes the hash function of a repository that is still empty.
// Git init has to choose one before the remote is known.
func (s *syncer) adoptSHA256(ctx context.Context) bool {
	objects, err := s.in(ctx, s.top, "cat-file", "--batch-all-objects", "--batch-check")
	if err != nil || objects != "" || s.top.HasReftable() {
		return false
	}
	if _, err = s.in(ctx, s.top, "config", "--local", "core.repositoryformatversion", "1"); err == nil {
		_, err = s.in(ctx, s.top, "config", "--local", "extensions.objectformat", "sha256")
	}
	return err == nil
}
