package gitguard

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/procsafe/procsafe/gitguard/internal/failure"
	"github.com/procsafe/procsafe/gitguard/internal/gitdir"
	"github.com/procsafe/procsafe/internal/filestamp"
)

// checkOut moves the top work tree to commit.
func (s *syncer) checkOut(ctx context.Context, commit string) error {
	if err := s.beginCheckout(ctx, s.top, commit); err != nil {
		return err
	}
	mode := "--no-overwrite-ignore"
	if s.src.Force {
		mode = "--force"
	}
	_, err := s.in(ctx, s.top, "checkout", "--quiet", "--no-recurse-submodules", "--detach", mode, commit, "--")
	lockedOut := !s.src.Force && causeOf(err).Remedy == failure.Unlock && gitdir.Exists(filepath.Join(s.top.Git, "index.lock"))
	if err != nil && causeOf(err) != failure.LocalChanges && !lockedOut { // those two have written nothing
		return err
	}
	if saveErr := s.progress.finishCheckouts(s.top); err == nil {
		err = saveErr
	}
	if err != nil {
		return err
	}
	return s.removeUntracked(ctx, s.top)
}

// beginCheckout clears the way in t, and notes what is about to be written.
func (s *syncer) beginCheckout(ctx context.Context, t tree, commit string) error {
	next := checkout{To: commit}
	if t.Complete() {
		if err := s.endOperations(ctx, t); err != nil {
			return err
		}
	}
	if t.Complete() && !s.src.Force {
		var err error
		if next.From, err = s.commitOf(ctx, t, "HEAD"); err != nil {
			return err
		}
		if err := s.rollBack(ctx, t, next.From); err != nil {
			return err
		}
		if next.From == commit {
			return nil
		}
	}
	next.Since = time.Now().Add(-filestamp.Tick).UTC()
	s.progress.Checkouts[t.name] = next
	return s.progress.save()
}

// endOperations deals with an unfinished rebase and its like. A forced
// checkout ends a merge or a single cherry-pick, but not those with a directory.
func (s *syncer) endOperations(ctx context.Context, t tree) error {
	for _, operation := range []struct {
		marker, name string
		outlasts     bool
	}{
		{"rebase-merge", "rebase", true}, {"rebase-apply", "rebase or git am", true}, {"sequencer", "cherry-pick or revert", true},
		{"MERGE_HEAD", "merge", false}, {"CHERRY_PICK_HEAD", "cherry-pick", false}, {"REVERT_HEAD", "revert", false},
	} {
		path := filepath.Join(t.Git, operation.marker)
		switch {
		case !gitdir.Exists(path):
		case !s.src.Force:
			return fmt.Errorf("a %s is in progress in %s: finish or abort it, or set Source.Force", operation.name, t.dir)
		case operation.outlasts:
			err := s.alone(ctx, t.checkoutLocks(), func() error {
				return s.discard(ctx, t.Git, path, "a "+operation.name+" was in progress")
			})
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *syncer) removeUntracked(ctx context.Context, t tree) error {
	if !s.src.Force {
		return nil
	}
	args := []string{"clean", "--quiet", "-ffdx"}
	if info, err := os.Lstat(filepath.Join(t.dir, volumeDirectory)); err == nil && info.IsDir() && t.dir == s.top.dir {
		args = append(args, "--exclude=/"+volumeDirectory)
	}
	// Removing the lease would make a second one.
	if lease, ok := patternOf(t, s.at.lease); ok && s.opts.LeasePath != "" {
		args = append(args, "--exclude=/"+lease+"*")
	}
	// Git spares a git directory only by the name .git, and removes a nested
	// repository as a whole.
	for _, dir := range []string{t.Git, t.Common} {
		if pattern, ok := patternOf(t, dir); ok {
			first, _, _ := strings.Cut(pattern, "/")
			args = append(args, "--exclude=/"+first)
		}
	}
	_, err := s.in(ctx, t, args...)
	return err
}

// patternOf returns the ignore pattern for a path, if that lies in t.
func patternOf(t tree, path string) (pattern string, ok bool) {
	relative, err := filepath.Rel(t.dir, path)
	literal := strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`)
	return literal.Replace(filepath.ToSlash(relative)), err == nil && filepath.IsLocal(relative)
}
