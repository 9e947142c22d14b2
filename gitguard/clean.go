package gitguard

import (
	"context"
	"errors"
	"io/fs"
	"time"

	"github.com/procsafe/procsafe/gitguard/internal/gitdir"
	"github.com/procsafe/procsafe/gitguard/internal/runlog"
	"github.com/procsafe/procsafe/internal/filestamp"
)

// A Report says what [Repo.Clean] did.
type Report struct {
	Removed []Lock // all Stale
	Kept    []Lock // Live, Unknown, or Stale if the removal failed
}

// Scan judges every lock file and temporary pack or object in the repository,
// its linked work trees and its submodules, and returns them sorted by path.
// It changes nothing. A directory without a repository has none.
func (r *Repo) Scan(ctx context.Context) ([]Lock, error) {
	at, err := r.locate()
	if err != nil {
		return nil, unlessAbsent(err)
	}
	suspects, err := findSuspects(ctx, at)
	if err != nil {
		return nil, wrap("scan", err)
	}
	held := false
	if len(suspects) > 0 {
		if held, err = leaseIsHeld(ctx, at); err != nil {
			return nil, wrap("scan", err)
		}
	}
	runs, err := at.runs()
	if err != nil {
		return nil, err
	}
	return r.judge(at, suspects, runs, held), nil
}

// Clean removes what [Repo.Scan] would call stale. It does not wait for other
// commands: while one runs, every lock is live. A kept lock is not an error.
//
// Run, Git and Sync clean by themselves when they see a reason to.
func (r *Repo) Clean(ctx context.Context) (Report, error) {
	at, err := r.locate()
	if err != nil {
		return Report{}, unlessAbsent(err)
	}
	report, err := r.clean(ctx, at, outlastLinger)
	return report, wrap("clean", err)
}

func unlessAbsent(err error) error {
	if errors.Is(err, gitdir.ErrNone) {
		return nil
	}
	return wrap("", err)
}

// cleanIfDue is the check before every command. In a healthy repository it
// lists two directories.
func (r *Repo) cleanIfDue(ctx context.Context, at site) error {
	runs, err := at.runs()
	if err != nil || len(runs) == 0 && !gitdir.MayHaveLocks(at.Layout) {
		return err
	}
	lease, err := r.monopolize(ctx, at, tryOnce)
	if lease != nil {
		defer r.release(ctx, lease)
		_, err = r.sweep(ctx, at, lease)
	}
	r.logCleanError(ctx, err)
	return nil
}

// logCleanError is for cleaning that nobody asked for: git says for itself
// whether what remains is in its way.
func (r *Repo) logCleanError(ctx context.Context, err error) {
	if err != nil {
		r.log.WarnContext(ctx, "could not clean the repository", "dir", r.dir, "error", err)
	}
}

func (r *Repo) clean(ctx context.Context, at site, effort effort) (Report, error) {
	runs, err := at.runs()
	if err != nil {
		return Report{}, err
	}
	// Nobody is made to wait, and no lease file is made, for nothing.
	if leftovers, err := gitdir.Leftovers(at.Layout); len(leftovers) == 0 && err == nil {
		if len(runs) == 0 {
			return Report{}, ctx.Err()
		}
		effort = tryOnce
	}
	lease, err := r.monopolize(ctx, at, effort)
	if err != nil {
		return Report{}, err
	}
	if lease == nil {
		suspects, err := findSuspects(ctx, at)
		return Report{Kept: r.judge(at, suspects, nil, true)}, err
	}
	defer r.release(ctx, lease)
	return r.sweep(ctx, at, lease)
}

// findSuspects returns only once no new file could pass for one of them. Any
// git that made one before then is in a process table read afterwards, or dead.
func findSuspects(ctx context.Context, at site) ([]suspect, error) {
	leftovers, err := gitdir.Leftovers(at.Layout)
	var suspects []suspect
	var unsettled time.Duration
	for _, leftover := range leftovers {
		stamp, stampErr := filestamp.Of(leftover.Path)
		if stampErr == nil {
			suspects = append(suspects, suspect{Leftover: leftover, stamp: stamp})
			unsettled = max(unsettled, stamp.Unsettled(time.Now()))
		} else if err == nil && !errors.Is(stampErr, fs.ErrNotExist) {
			err = stampErr
		}
	}
	if sleep(ctx, unsettled) != nil || ctx.Err() != nil {
		return nil, ctx.Err()
	}
	return suspects, err
}

func (r *Repo) judge(at site, suspects []suspect, runs []runlog.Run, leaseHeld bool) []Lock {
	if len(suspects) == 0 {
		return nil
	}
	evidence := evidence{
		leaseHeld: leaseHeld, gits: r.findGits(at.Layout), runs: runs, now: time.Now(),
		exclusive: r.opts.Exclusive, staleAfter: r.opts.StaleAfter,
	}
	locks := make([]Lock, len(suspects))
	for i, file := range suspects {
		locks[i] = evidence.judge(file)
	}
	return locks
}
