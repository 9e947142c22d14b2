package gitguard

import (
	"context"
	"os/exec"

	"github.com/procsafe/procsafe/gitguard/internal/checkout"
	"github.com/procsafe/procsafe/gitguard/internal/gitdir"
	"github.com/procsafe/procsafe/internal/gitfail"
	"github.com/procsafe/procsafe/lockfile"
)

// This file is the order of a Sync. A kill can come anywhere, so each step leaves what the next Sync can go on from:
//
//  1. [Repo.findSettled] returns at once if nothing has changed. It writes nothing.
//  2. [Repo.takeTurn] keeps other Syncs out, and the locks that verdict.go proves stale are removed.
//  3. [fetch] brings the commit. It does not touch the work tree, and a person's commits get a ref first.
//  4. [checkout.CheckOut] works out what would be lost, and refuses if the mode keeps that. Before it writes a
//     file, it puts on the disk a record of what may be half-written.
//  5. It checks the files against the commit and flushes them, and only then deletes that record.
//  6. Each submodule goes through steps 3 to 5.
//
// A step that fails is tried again after a repair, all of which start in recovery.go.

// Sync brings the directory to src and returns the commit. It makes the
// directory and the repository if need be, and fetches only what src names and
// the tags in its history. Syncs of one repository take turns.
//
// When it returns nil, HEAD is that commit, the tracked files are those of a fresh
// clone with the same options, but for edits that were carried along, and all
// that is on disk. It has checked this, in submodules too. If nothing has changed,
// here or at the remote, it writes nothing.
//
// Without src.Force or src.Discard it loses no edit and no file. Edits that the
// new commit does not touch are carried along. Others, and an unfinished rebase
// or merge, give [ErrLocalChanges]. What an interrupted checkout wrote is not
// an edit; a file that may be either is moved to .git/procsafe.displaced. A
// directory that holds files and no repository is refused, even with Force if
// it is the root or holds a home directory.
//
// It recovers from what a crash has left by the smallest step that will do.
// With Force or Discard, a repository that stays damaged is replaced by a fresh
// one, and kept in .git/procsafe.damaged. A fault of the network, the
// credentials or the disk sets off no repair.
//
// A failure is an [*Error].
//
// Without Force, commits that only HEAD or the moved Branch held are saved under
// refs/procsafe/saved, unless a Sync or Fetch was asked for them: those stay in the reflog, as with git.
// A bare repository, or a core.worktree that leads elsewhere, is always refused. A checkout of over
// 2,000 files flushes its whole file system, and so can wait for a neighbour's writes.
func (r *Repo) Sync(ctx context.Context, src Source) (commit string, err error) {
	return r.traced(ctx, &goal{Source: src, step: syncStep})
}

// Fetch brings src's commit into the repository and returns it, as [Repo.Sync] would. It changes neither HEAD nor
// the work tree, so src.Branch and src.Submodules have no effect, and it never rebuilds the repository. The commit
// stays for at least the next 30 revisions, unless src.Depth lets old history go.
func (r *Repo) Fetch(ctx context.Context, src Source) (commit string, err error) {
	src.Discard, src.Force = src.Discard || src.Force, false // tags still follow the remote's
	return r.traced(ctx, &goal{Source: src, step: fetchStep})
}

func (r *Repo) bring(ctx context.Context, want *goal) (commit string, err error) {
	if err := want.complete(r); err != nil {
		return "", err
	}
	if _, err := exec.LookPath(r.opts.Git); err != nil {
		return "", &Error{op: "git", Err: err, cause: gitfail.NoGit}
	}
	if err := ctx.Err(); err != nil {
		return "", err
	}
	var turn *lockfile.Lock // each git holds the lease by itself; this only keeps Syncs apart
	defer func() {
		if turn != nil {
			r.release(ctx, turn)
		}
	}()
	err = r.retry(ctx, func(*Error) bool { return true }, func(ctx context.Context, r *Repo) (err error) {
		r.tally.attempts++
		want.offer = nil // the revision may have moved since the last attempt
		if turn == nil {
			if commit, err = r.findSettled(ctx, want); commit != "" || err != nil {
				return wrap("sync", err)
			}
			if turn, err = r.takeTurn(ctx, want); err != nil {
				return wrap("sync", err)
			}
		}
		r.tally.changed = true
		commit, err = r.travelInTurn(ctx, turn, want)
		return wrap("sync", err)
	})
	return commit, err
}

// findSettled returns the commit if the last Sync has left nothing to do, and else "". It takes no lock: another
// Sync that is under way has either not written yet, and comes after this one, or shows in what is checked.
func (r *Repo) findSettled(ctx context.Context, want *goal) (string, error) {
	at, err := r.locate()
	if err != nil || at.Bare || at.refresh(ctx) != nil {
		return "", nil //nolint:nilerr // the full Sync deals with it
	}
	top, err := checkout.Open(r.topTree(at, nil, want))
	if err != nil || !checkout.IsSetUp(top, want.URL, want.login) {
		return "", nil //nolint:nilerr // likewise
	}
	isClean := make(chan bool)
	go func() { // while the remote answers
		runs, runsErr := at.runs()
		leftovers, walkErr := gitdir.Leftovers(at.Layout)
		isClean <- runsErr == nil && walkErr == nil && len(runs)+len(leftovers) == 0
	}()
	switch err := want.look(ctx, top); {
	case !<-isClean:
		return "", nil
	case checkout.CauseOf(err).External:
		return "", err
	case err != nil:
		return "", nil //nolint:nilerr // the repository may be at fault
	}
	return checkout.FindSettled(top, want.String(), want.cone), nil
}

func (r *Repo) takeTurn(ctx context.Context, want *goal) (*lockfile.Lock, error) {
	if err := r.outlastClone(ctx); err != nil {
		return nil, err
	}
	at, err := r.claimDirectory(ctx, want.Force)
	if err != nil {
		return nil, err
	}
	waiting := r.logWait(ctx, "waiting for another sync", at)
	return lockfile.Acquire(ctx, at.lease+".sync", lockfile.Options{Purpose: "git sync", OnWait: func(holder lockfile.Holder) {
		want.offer = nil // that one may bring something newer
		waiting(holder)
	}})
}

func (r *Repo) travelInTurn(ctx context.Context, turn *lockfile.Lock, want *goal) (string, error) {
	at, err := r.locate()
	if err == nil {
		err = at.refresh(ctx)
	}
	top := r.topTree(at, turn, want)
	if err == nil {
		err = checkout.PinCommands(ctx, top)
	}
	if err == nil {
		top.Progress, err = checkout.LoadProgress(at.Git)
	}
	if err == nil {
		// Only a lock that verdict.go proves stale goes. What fails after that climbs the repairs of recovery.go.
		err = r.cleanerOf(at).cleanAll(ctx)
	}
	if err != nil {
		return "", err
	}
	travel := syncOrRebuild
	if want.step == fetchStep {
		travel = fetchOnly
	}
	trees, err := travel(ctx, top, want)
	if err != nil {
		return "", err
	}
	return trees[0].Commit, turn.Check() // else another Sync may have been at work too
}

// syncTree brings a tree to its goal, and then its submodules, and returns them
// in that order. It can be cut off at any point and run again.
func syncTree(ctx context.Context, t checkout.Tree, want *goal) ([]checkout.Synced, error) {
	var commit string
	t, err := withRepairs(ctx, t, want, func(t checkout.Tree, repair repairs) error {
		before := checkout.WorkStamp(t, want.Branch)
		head, err := checkout.SecureHead(ctx, t, want.Branch)
		if err == nil {
			commit, err = fetch(ctx, t, want, repair)
		}
		if err == nil && (repair.movesHead || before != checkout.WorkStamp(t, want.Branch)) { // a person can commit during a long fetch
			head, err = checkout.SecureHead(ctx, t, want.Branch)
		}
		if err == nil {
			err = checkout.CheckOut(ctx, t, head, commit, want.Branch, want.cone)
		}
		if err != nil {
			return err
		}
		return checkout.Track(ctx, t, want.Branch, want.offer.Rev, commit)
	})
	if err != nil {
		return nil, err
	}
	submodules, below, err := syncSubmodules(ctx, t, want)
	if err != nil {
		return nil, err
	}
	maintain(ctx, t, want)
	checkout.Settle(t, want.URL, want.String(), submodules)
	return append([]checkout.Synced{{Tree: t, Commit: commit}}, below...), nil
}

func fetchOnly(ctx context.Context, t checkout.Tree, want *goal) ([]checkout.Synced, error) {
	var commit string
	t, err := withRepairs(ctx, t, want, func(t checkout.Tree, repair repairs) (err error) {
		commit, err = fetch(ctx, t, want, repair)
		return err
	})
	if err == nil {
		maintain(ctx, t, want)
	}
	return []checkout.Synced{{Tree: t, Commit: commit}}, asDamaged(err)
}

// fetch returns the commit to check out. It does not touch the work tree, so
// neither an outage nor a conflict costs anything there.
func fetch(ctx context.Context, t checkout.Tree, want *goal, repair repairs) (commit string, err error) {
	if err := want.look(ctx, t); err != nil {
		return "", err
	}
	if commit := checkout.FindFetched(t, want.String()); commit != "" && repair == (repairs{}) {
		return commit, nil
	}
	remote := want.remote
	remote.NoTags = repair.pruned // tag a may have become a/b
	commit, err = checkout.Fetch(ctx, t, remote, *want.offer, want.Tags)
	var head string
	if err == nil && want.Merge != "" {
		head, err = checkout.FetchForMerge(ctx, t, remote, *want.offer, want.MergeURL, commit)
	}
	if err == nil {
		err = repairAfterFetch(ctx, t, want)
	}
	if err != nil || want.Merge == "" {
		return commit, err
	}
	checkout.FetchLFS(ctx, t, want.MergeURL, head)
	return checkout.Merge(ctx, t, commit, head)
}

// maintain comes once the work is done, and cannot fail it.
func maintain(ctx context.Context, t checkout.Tree, want *goal) {
	if err := checkout.Maintain(ctx, t, want.Depth > 0, want.Tags); err != nil {
		t.Log.InfoContext(ctx, "maintenance did not finish", "dir", t.Dir, "error", err)
	}
}
