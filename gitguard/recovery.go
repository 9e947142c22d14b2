package gitguard

// Every repair of a repository starts in this file. What a stopped run has left in the work tree needs none of its
// own: it is one more thing in a checkout's way.

import (
	"context"
	"errors"
	"fmt"

	"github.com/procsafe/procsafe/gitguard/internal/checkout"
	"github.com/procsafe/procsafe/internal/gitfail"
)

// repairs are the cheap ones that have been called for. Each is tried once.
type repairs struct {
	unlocked bool
	pruned   bool
	rehashed bool
	thorough bool // read every loose object, and fetch the lost ones

	movesHead bool // HEAD's commit was lost, and the fetch may bring it back
}

// A damageError is a failure in a tree that git cannot read in full.
type damageError struct{ error }

func (e damageError) Unwrap() error { return e.error }

// withRepairs calls try again for as long as its failure calls for a repair
// that has not been tried. Git's words only choose the cheap repair: whether a
// tree is damaged is found out by reading it.
func withRepairs(ctx context.Context, t checkout.Tree, want *goal, try func(checkout.Tree, repairs) error) (checkout.Tree, error) {
	var done repairs
	for {
		t, err := prepare(ctx, t, want, done)
		if done.movesHead = t.Progress.Incomplete[t.Name]; err == nil {
			err = try(t, done)
		}
		if err == nil || ctx.Err() != nil {
			return t, err
		}
		cause := checkout.CauseOf(err)
		var git gitError
		switch {
		case cause.Remedy == gitfail.Unlock && errors.As(err, &git) && git.failed.cleaned && !done.unlocked:
			done.unlocked = true
		case cause.Remedy == gitfail.Prune && !done.pruned:
			done.pruned = true
			_ = checkout.PruneOrigin(ctx, t) // the next fetch reports what is wrong
		case cause.Remedy == gitfail.Rehash && !done.rehashed:
			done.rehashed = true
			if switched, switchErr := checkout.SwitchHash(ctx, t); switchErr != nil {
				return t, switchErr
			} else if !switched && t.Mode >= checkout.Discard {
				return t, damageError{err} // the URL now leads to another repository
			} else if !switched {
				return t, err
			}
		case !mayBeDamage(err):
			return t, err
		case cause.Remedy != gitfail.Mend && !checkout.IsDamaged(ctx, t):
			return t, err
		case !done.thorough:
			done.thorough = true
		default:
			return t, damageError{err}
		}
		t.Log.DebugContext(ctx, "repairing", "dir", t.Dir, "cause", err.Error())
	}
}

// mayBeDamage rules out the network, the disk, a person's work, and a git that was stopped or killed.
func mayBeDamage(err error) bool {
	cause := checkout.CauseOf(err)
	if cause.External || cause == gitfail.LocalChanges || cause == gitfail.Conflict {
		return false
	}
	if errors.As(err, new(gitError)) {
		return checkout.ExitStatus(err) >= 0 || gitfail.Crashed(err)
	}
	return errors.Is(err, checkout.ErrIncomplete) || cause == gitfail.Corrupt
}

// prepare leaves a repository that git can fetch into. It needs no network.
func prepare(ctx context.Context, t checkout.Tree, want *goal, repair repairs) (checkout.Tree, error) {
	t, err := checkout.Open(t)
	if err == nil {
		err = checkout.Mend(ctx, t, repair.thorough)
	}
	if err == nil {
		t, err = checkout.Initialize(ctx, t, want.URL, want.login)
	}
	if err != nil {
		return t, err
	}
	return t, checkout.DropBrokenRefs(ctx, t)
}

// repairAfterFetch asks the remote for what [checkout.Mend] has found lost.
func repairAfterFetch(ctx context.Context, t checkout.Tree, want *goal) error {
	return checkout.RestoreObjects(ctx, t, want.Depth)
}

// asDamaged gives a damageError its public form.
func asDamaged(failure error) error {
	if !errors.As(failure, new(damageError)) {
		return failure
	}
	damaged := &Error{op: "gitguard sync", cause: gitfail.Damaged, Err: errors.New(failure.Error())}
	if git := (gitError{}); errors.As(failure, &git) {
		damaged.Stderr, damaged.Err = git.failed.Stderr, fmt.Errorf("%s: %w", git.failed.op, git.failed.Err)
	}
	return damaged
}

// syncOrRebuild adds the last resort to [syncTree]. The fresh repository is
// built in private, and put in place only once its own Sync has been verified,
// so a failure on the way costs the old one nothing.
func syncOrRebuild(ctx context.Context, top checkout.Tree, want *goal) ([]checkout.Synced, error) {
	if err := checkout.FinishReplacing(ctx, top); err != nil {
		return nil, err
	}
	trees, failure := syncTree(ctx, top, want)
	if failure == nil {
		return trees, top.Progress.ForgetStops(top)
	} else if !errors.As(failure, new(damageError)) || top.Mode == checkout.Keep {
		return nil, asDamaged(failure)
	}

	private, err := checkout.PrivateTree(ctx, top)
	defer checkout.Remove(private)
	if err == nil {
		trees, err = syncTree(ctx, private, want)
	}
	if err == nil {
		err = checkout.Replace(ctx, top, trees)
	}
	if err != nil {
		return nil, err
	}
	top.Guard.NoteRepair(ctx, checkout.Rebuild)
	top.Log.WarnContext(ctx, "rebuilt the repository", "dir", top.Dir, "reason", failure.Error(), "kept", checkout.DamagedCopy(top))
	return syncTree(ctx, top, want)
}
