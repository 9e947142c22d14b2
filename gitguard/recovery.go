package gitguard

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
}

// A damageError is a failure in a tree that git cannot read in full.
type damageError struct{ error }

func (e damageError) Unwrap() error { return e.error }

// withRepairs calls try again for as long as its failure calls for a repair
// that has not been tried. Git's words only choose the cheap repair: whether a
// tree is damaged is found out by reading it.
func withRepairs(ctx context.Context, t checkout.Tree, try func(repairs) (string, error)) (string, error) {
	var done repairs
	for {
		commit, err := try(done)
		if err == nil || ctx.Err() != nil {
			return commit, err
		}
		cause := checkout.CauseOf(err)
		var git gitError
		fromGit := errors.As(err, &git)
		switch {
		case cause.Remedy == gitfail.Unlock && fromGit && git.failed.cleaned && !done.unlocked:
			done.unlocked = true
		case cause.Remedy == gitfail.Prune && !done.pruned:
			done.pruned = true
			_ = checkout.PruneOrigin(ctx, t) // the next fetch reports what is wrong
		case cause.Remedy == gitfail.Rehash && !done.rehashed:
			done.rehashed = true
			if switched, switchErr := checkout.SwitchHash(ctx, t); switchErr != nil {
				return "", switchErr
			} else if !switched && t.Mode >= checkout.Discard {
				return "", damageError{err} // the URL now leads to another repository
			} else if !switched {
				return "", err
			}
		case cause.External || cause == gitfail.LocalChanges || cause == gitfail.Conflict || !fromGit && !errors.Is(err, checkout.ErrIncomplete):
			return "", err
		case checkout.ExitStatus(err) < 0 && fromGit && !gitfail.Crashed(err): // it was stopped or killed
			return "", err
		case cause.Remedy != gitfail.Mend && !checkout.IsDamaged(ctx, t):
			return "", err
		case !done.thorough:
			done.thorough = true
		default:
			return "", damageError{err}
		}
		t.Log.DebugContext(ctx, "repairing", "dir", t.Dir, "cause", err.Error())
	}
}

// syncOrRebuild adds the last resort to [syncTree]. The fresh repository is
// built in private, and put in place only once its own Sync has been verified,
// so a failure on the way costs the old one nothing.
func syncOrRebuild(ctx context.Context, top checkout.Tree, want goal) ([]checkout.Synced, error) {
	if err := checkout.FinishReplacing(ctx, top); err != nil {
		return nil, err
	}
	trees, failure := syncTree(ctx, top, want)
	if !errors.As(failure, new(damageError)) {
		return trees, failure
	}
	if top.Mode == checkout.Keep {
		damaged := &Error{op: "gitguard sync", cause: gitfail.Damaged, Err: errors.New(failure.Error())}
		if git := (gitError{}); errors.As(failure, &git) {
			damaged.Stderr, damaged.Err = git.failed.Stderr, fmt.Errorf("%s: %w", git.failed.op, git.failed.Err)
		}
		return nil, damaged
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
	top.Log.WarnContext(ctx, "rebuilt the repository", "dir", top.Dir, "reason", failure.Error(), "kept", checkout.DamagedCopy(top))
	return syncTree(ctx, top, want)
}
