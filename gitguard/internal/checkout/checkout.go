package checkout

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/procsafe/procsafe/gitguard/internal/gitdir"
	"github.com/procsafe/procsafe/internal/filestamp"
	"github.com/procsafe/procsafe/internal/gitfail"
	"github.com/procsafe/procsafe/internal/volume"
)

// VolumeDirectory is at the top of a fresh ext4 volume, and belongs to root.
const VolumeDirectory = "lost+found"

// A Written is a checkout that git has ended, and that is yet to be verified.
type Written struct {
	Unfinished
	changes  []change
	sparse   sparseness
	oldIndex time.Time // see indexTime
}

// CheckOut moves the work tree to the commit, and detaches HEAD there. It notes
// in the progress what it is about to write, and [Finish] removes the note.
func CheckOut(ctx context.Context, t Tree, commit string, cone Cone) (Written, error) {
	if err := endOperations(ctx, t); err != nil {
		return Written{}, err
	}
	head, err := rollBack(ctx, t)
	if err != nil {
		return Written{}, err
	}
	w, err := plan(ctx, t, head, commit, cone)
	if err != nil {
		return w, err
	}
	if head != commit && t.Mode == Keep {
		// After a power cut, only this commit can tell what was written from an edit.
		if err := flushObjects(ctx, t); err != nil {
			return w, err
		}
	}
	if head != commit || w.AnyFile {
		if err := t.Progress.begin(t, w.Unfinished); err != nil {
			return w, err
		}
	}
	if err = clearTheWay(ctx, t, w.changes); err == nil {
		if err = w.sparse.apply(ctx, t); err == nil {
			err = write(ctx, t, w)
		}
	}
	cause := CauseOf(err)
	lockedOut := cause.Remedy == gitfail.Unlock && gitdir.Exists(filepath.Join(t.Git, "index.lock"))
	if t.Mode == Keep && (cause == gitfail.LocalChanges || lockedOut) { // those two have written nothing
		if finishErr := t.Progress.finish(t); finishErr != nil {
			return w, finishErr
		}
	}
	if err != nil {
		return w, err
	}
	return w, removeUntracked(ctx, t)
}

func plan(ctx context.Context, t Tree, head, commit string, cone Cone) (w Written, err error) {
	now, err := volume.Now(t.Git)
	if err != nil {
		return w, err
	}
	if w.sparse, err = planSparseness(t, cone); err != nil {
		return w, err
	}
	w.Unfinished = Unfinished{From: head, To: commit, Since: now.Add(-filestamp.Tick).UTC(), AnyFile: t.Mode >= Discard || w.sparse.changes}
	w.oldIndex = indexTime(t)
	w.changes, err = listChanges(ctx, t, head, commit)
	return w, err
}

// write runs git checkout, and once more if what stopped it is no edit.
func write(ctx context.Context, t Tree, w Written) error {
	err := runCheckout(ctx, t, w.To)
	switch {
	case t.Mode >= Discard && (saidNo(err) || CauseOf(err) == gitfail.Unwritable):
		return Reset(ctx, t, w)
	case CauseOf(err) != gitfail.LocalChanges:
		return err
	}
	removed, removeErr := removeFalseEdits(ctx, t, w.changes)
	if len(removed) == 0 || removeErr != nil {
		return errors.Join(removeErr, err)
	}
	if err = runCheckout(ctx, t, w.To); CauseOf(err) == gitfail.LocalChanges {
		if _, restoreErr := t.feed(ctx, joinZ(removed), "checkout-index", "-z", "--index", "--stdin"); restoreErr != nil {
			return restoreErr
		}
	}
	return err
}

func runCheckout(ctx context.Context, t Tree, commit string) error {
	call := Call{Args: []string{"checkout", "--quiet", "--no-recurse-submodules", "--detach", "--no-overwrite-ignore", commit, "--"}}
	if t.Mode >= Discard {
		call.Args[4] = "--force"
		call.Config = []string{"core.trustctime=true", "core.checkStat=default", "sparse.expectFilesOutsideOfPatterns=false"}
	}
	_, err := t.run(ctx, call)
	return err
}

// Reset checks out again, past what a job can put in the way of git checkout
// --force: read-only directories, and index flags that hide an edit.
func Reset(ctx context.Context, t Tree, w Written) error {
	flags, err := listFlags(ctx, t)
	if err != nil {
		return err
	}
	hidden := joinZ(w.sparse.cone.hiddenIn(flags))
	for _, option := range []string{"--no-assume-unchanged", "--no-skip-worktree"} {
		if _, err := t.feed(ctx, hidden, "update-index", option, "-z", "--stdin"); err != nil {
			return err
		}
	}
	openDirectories(t.Dir, t.Git)
	if err := runCheckout(ctx, t, w.To); err != nil {
		return err
	}
	return removeUntracked(ctx, t)
}

// endOperations deals with an unfinished rebase and its like. A forced
// checkout ends a merge or a single cherry-pick, but not those with a directory.
func endOperations(ctx context.Context, t Tree) error {
	for _, operation := range []struct {
		marker, name string
		outlasts     bool
	}{
		{"rebase-merge", "rebase", true}, {"rebase-apply", "rebase or git am", true}, {"sequencer", "cherry-pick or revert", true},
		{"MERGE_HEAD", "merge", false}, {"CHERRY_PICK_HEAD", "cherry-pick", false}, {"REVERT_HEAD", "revert", false},
	} {
		path := filepath.Join(t.Git, operation.marker)
		absent, err := gitdir.IsAbsent(path)
		switch {
		case absent || err != nil:
		case t.Mode == Keep:
			err = fmt.Errorf("a %s is in progress in %s: finish or abort it, since %w", operation.name, t.Dir, gitfail.LocalChanges)
		case operation.outlasts:
			if err = t.Guard.AwaitCheckouts(ctx, t.Git); err == nil {
				err = t.discard(ctx, t.Git, path, "a "+operation.name+" was in progress")
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func removeUntracked(ctx context.Context, t Tree) error {
	if t.Mode != Force {
		return nil
	}
	args := []string{"clean", "--quiet", "-ffdx"}
	if info, err := os.Lstat(filepath.Join(t.Dir, VolumeDirectory)); err == nil && info.IsDir() && !t.isSubmodule() {
		args = append(args, "--exclude=/"+VolumeDirectory)
	}
	// Removing the lease would make a second one.
	if lease, ok := patternOf(t, t.Lease); ok {
		args = append(args, "--exclude=/"+lease+"*")
	}
	// Git spares a git directory only by the name .git, and removes a nested
	// repository as a whole.
	for _, dir := range slices.Compact([]string{t.Git, t.Common}) {
		if pattern, ok := patternOf(t, dir); ok {
			first, _, _ := strings.Cut(pattern, "/")
			args = append(args, "--exclude=/"+first)
		}
	}
	_, err := t.git(ctx, args...)
	if ExitStatus(err) > 0 {
		openDirectories(t.Dir, t.Git) // a Go module cache, for one, is read-only
		_, err = t.git(ctx, args...)
	}
	return err
}

// patternOf returns the ignore pattern for a path, if that lies in t.
func patternOf(t Tree, path string) (pattern string, ok bool) {
	relative, err := filepath.Rel(t.Dir, path)
	return literalPattern(filepath.ToSlash(relative)), err == nil && filepath.IsLocal(relative)
}
