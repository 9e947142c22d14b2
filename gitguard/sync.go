package gitguard

import (
	"context"
	"errors"
	"os/exec"
	"slices"

	"github.com/procsafe/procsafe/gitguard/internal/checkout"
	"github.com/procsafe/procsafe/internal/gitfail"
	"github.com/procsafe/procsafe/internal/gitmirror"
	"github.com/procsafe/procsafe/lockfile"
)

// Sync brings the directory to src and returns the commit. It makes the
// directory and the repository if need be, and fetches only what src names and
// the tags in its history. Syncs of one repository take turns.
//
// When it returns nil, HEAD is that commit, every tracked file in the sparse
// cone is as the commit has it, but for edits that were carried along, and all
// that is on disk. It has checked this, in submodules too.
//
// Without src.Force or src.Discard it loses no edit and no file. Edits that the
// new commit does not touch are carried along. Others, and an unfinished rebase
// or merge, give [ErrLocalChanges]. What an interrupted checkout wrote is not
// an edit. A directory that holds files and no repository is refused, even with
// Force if it is the root or holds a home directory.
//
// It recovers from what a crash has left by the smallest step that will do.
// With Force or Discard, a repository that stays damaged is replaced by a fresh
// one, and kept in .git/procsafe.damaged. A fault of the network, the
// credentials or the disk sets off no repair.
//
// A failure is an [*Error].
func (r *Repo) Sync(ctx context.Context, src Source) (commit string, err error) {
	commit, err = r.sync(ctx, src)
	var failed *Error
	if errors.As(err, &failed) {
		failed.Stderr = gitfail.Redact(failed.Stderr, src.URL, src.MergeURL)
	}
	return commit, wrap("sync", err)
}

// A goal is what one tree is to become. A submodule's names only a commit.
type goal struct {
	Source
	remote checkout.Remote
	cone   checkout.Cone
}

func (r *Repo) sync(ctx context.Context, src Source) (string, error) {
	want, err := r.goalOf(src)
	if err != nil {
		return "", err
	}
	if _, err := exec.LookPath(r.opts.Git); err != nil {
		return "", &Error{op: "git", Err: err, cause: gitfail.NoGit}
	}
	if err := ctx.Err(); err != nil {
		return "", err
	}

	// Each git holds the lease by itself. This lock only keeps Syncs apart.
	at, err := r.claimDirectory(ctx, src.Force)
	if err != nil {
		return "", err
	}
	turn, err := lockfile.Acquire(ctx, at.lease+".sync", lockfile.Options{
		Purpose: "git sync", OnWait: r.logWait(ctx, "waiting for another sync", at),
	})
	if err != nil {
		return "", err
	}
	defer r.release(ctx, turn)
	if err := at.refresh(ctx); err != nil {
		return "", err
	}
	top := checkout.Tree{Layout: at.Layout, Dir: at.dir, Name: ".", Mode: src.mode(), Guard: guard{r, at, turn}, Log: r.log, Lease: at.lease}
	if top.Progress, err = checkout.LoadProgress(at.Git); err != nil {
		return "", err
	}

	var trees []checkout.Synced
	err = r.retry(ctx, func(*Error) bool { return true }, func(ctx context.Context) (err error) {
		// Only a lock that verdict.go proves stale goes. What fails after that climbs
		// the repairs of recovery.go, which runs syncTree again after each.
		if err = r.cleanAll(ctx, at); err == nil {
			trees, err = syncOrRebuild(ctx, top, want)
		}
		if err == nil {
			err = turn.Check() // else another Sync may have been at work too
		}
		if err == nil {
			r.maintain(ctx, trees, want)
		}
		return wrap("sync", err)
	})
	if err != nil {
		return "", err
	}
	return trees[0].Commit, nil
}

// syncTree brings a tree to its goal, and then its submodules, and returns them
// in that order. It can be cut off at any point and run again.
func syncTree(ctx context.Context, t checkout.Tree, want goal) ([]checkout.Synced, error) {
	commit, err := withRepairs(ctx, t, func(repair repairs) (string, error) {
		if err := prepare(ctx, t, want, repair); err != nil {
			return "", err
		}
		commit, err := fetch(ctx, t, want, repair)
		if err != nil {
			return "", err
		}
		return commit, checkOut(ctx, t, want, commit)
	})
	if err != nil {
		return nil, err
	}
	below, err := syncSubmodules(ctx, t, want)
	return append([]checkout.Synced{{Tree: t, Commit: commit}}, below...), err
}

// prepare leaves a repository that git can fetch into. It needs no network.
func prepare(ctx context.Context, t checkout.Tree, want goal, repair repairs) error {
	if err := checkout.Mend(ctx, t, repair.thorough); err != nil {
		return err
	}
	if err := checkout.Initialize(ctx, t, want.URL); err != nil {
		return err
	}
	if err := checkout.DropBrokenRefs(ctx, t); err != nil {
		return err
	}
	return checkout.SaveLocalCommits(ctx, t, want.Branch)
}

// fetch returns the commit to check out. It does not touch the work tree, so
// neither an outage nor a conflict costs anything there.
func fetch(ctx context.Context, t checkout.Tree, want goal, repair repairs) (commit string, err error) {
	remote := want.remote
	remote.NoTags = repair.pruned || want.Tags // tag a may have become a/b, and only FetchTags copes with that
	if want.Tags {
		if err := checkout.FetchTags(ctx, t, remote); err != nil {
			return "", err
		}
	}
	var head string
	if want.Merge == "" {
		commit, err = checkout.Fetch(ctx, t, remote, want.Rev)
	} else {
		commit, head, err = checkout.FetchForMerge(ctx, t, remote, want.Rev, want.MergeURL, want.Merge)
	}
	if err == nil {
		err = checkout.RestoreObjects(ctx, t, want.Depth)
	}
	if err != nil || want.Merge == "" {
		return commit, err
	}
	return checkout.Merge(ctx, t, commit, head)
}

// checkOut writes the files, and does not believe git's exit code. Until Finish,
// a record on disk tells the next Sync that any of them may be half-written, and
// that Sync's CheckOut begins by undoing them.
func checkOut(ctx context.Context, t checkout.Tree, want goal, commit string) error {
	written, err := checkout.CheckOut(ctx, t, commit, want.cone)
	if err != nil {
		return err
	}
	if want.Branch != "" {
		if err := checkout.AttachHead(ctx, t, want.Branch, commit); err != nil {
			return err
		}
	}
	err = checkout.Finish(ctx, t, written)
	if errors.Is(err, checkout.ErrIncomplete) && t.Mode >= checkout.Discard {
		if err = checkout.Reset(ctx, t, written); err == nil && want.Branch != "" {
			err = checkout.AttachHead(ctx, t, want.Branch, commit)
		}
		if err == nil {
			err = checkout.Finish(ctx, t, written)
		}
	}
	return err
}

func syncSubmodules(ctx context.Context, parent checkout.Tree, want goal) (trees []checkout.Synced, err error) {
	if !want.Submodules {
		return nil, nil
	}
	submodules, err := checkout.Submodules(ctx, parent, want.URL, want.cone)
	if err != nil {
		return nil, err
	}
	for _, sub := range submodules {
		if err := checkout.Connect(ctx, parent, sub.Tree); err != nil {
			return nil, err
		}
		remote := checkout.Remote{URL: sub.URL, Depth: want.Depth, Mirrors: want.remote.Mirrors}
		if sub.Shallow && remote.Depth == 0 {
			remote.Depth = 1
		}
		below, err := syncTree(ctx, sub.Tree, goal{Source: Source{URL: sub.URL, Rev: sub.Commit, Depth: remote.Depth, Submodules: true}, remote: remote})
		if err != nil {
			return nil, err
		}
		trees = slices.Concat(trees, below)
	}
	return trees, nil
}

func (r *Repo) goalOf(src Source) (want goal, err error) {
	if want.Source, err = src.normalized(); err != nil {
		return want, err
	}
	want.cone, err = coneOf(r.opts.Sparse)
	want.remote = checkout.Remote{URL: want.URL, Depth: want.Depth, NoBlobs: want.cone != nil}
	if r.opts.Mirrors != "" {
		want.remote.Mirrors = &gitmirror.Store{Dir: r.opts.Mirrors, Log: r.log}
	}
	return want, err
}

// cleanAll walks the whole repository, which a fetch is about to do anyway.
// That also finds what blocks nothing: dead packs, and maintenance locks.
func (r *Repo) cleanAll(ctx context.Context, at location) error {
	if _, err := at.runs(); err != nil {
		return err
	}
	if _, err := r.clean(ctx, at, outlastLinger); ctx.Err() == nil {
		r.logCleanError(ctx, err)
	}
	return ctx.Err()
}

// maintain comes once the work is done, and cannot fail it.
func (r *Repo) maintain(ctx context.Context, trees []checkout.Synced, want goal) {
	for _, tree := range trees {
		if err := checkout.Maintain(ctx, tree.Tree, want.Depth > 0); err != nil {
			r.log.InfoContext(ctx, "maintenance did not finish", "dir", tree.Dir, "error", err)
		}
	}
}
