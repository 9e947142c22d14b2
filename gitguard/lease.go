package gitguard

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"time"

	"github.com/procsafe/procsafe/gitguard/internal/gitproc"
	"github.com/procsafe/procsafe/internal/alive"
	"github.com/procsafe/procsafe/internal/cmdutil"
	"github.com/procsafe/procsafe/lockfile"
)

// An effort says how hard to try for the exclusive lease.
type effort int

const (
	tryOnce effort = iota
	outlastLinger
	waitForOthers
)

// share takes a lock beside other commands, for a git to inherit.
func share(ctx context.Context, path, purpose string) (*lockfile.Lock, error) {
	return lockfile.Acquire(ctx, path, lockfile.Options{Shared: true, Inherit: alive.Supported, Purpose: purpose})
}

// takeLease takes it shared, unless the call is to run alone. That fails at once if another git is at work.
func (in invocation) takeLease(ctx context.Context) (*lockfile.Lock, error) {
	purpose := commandName(in.command.name)
	if !in.call.Exclusive {
		return share(ctx, in.at.lease, purpose)
	}
	if _, busy := in.findGits(in.at.Layout).MayHold(os.Geteuid()); busy {
		return nil, errBusy
	}
	lease, err := lockfile.Acquire(ctx, in.at.lease, lockfile.Options{NoWait: true, Inherit: alive.Supported, Purpose: purpose})
	if errors.Is(err, lockfile.ErrLocked) {
		return nil, errBusy
	}
	return lease, err
}

// monopolize takes the lease exclusively. It returns nil if others hold it.
func (c cleaner) monopolize(ctx context.Context, effort effort) (*lockfile.Lock, error) {
	opts := lockfile.Options{NoWait: true, Purpose: "cleaning"}
	var lease *lockfile.Lock
	try := func() (held bool, err error) {
		if lease, err = lockfile.Acquire(ctx, c.at.lease, opts); errors.Is(err, lockfile.ErrLocked) {
			return true, nil
		}
		return false, err
	}
	held, err := try()
	if !held || effort == tryOnce {
		return lease, err
	}
	c.stopCredentialCaches(ctx)
	if held, err = poll(ctx, lingerTime, try); !held || effort == outlastLinger {
		return lease, err
	}

	bounded, cancel := context.WithTimeout(ctx, c.patience)
	defer cancel()
	opts.NoWait, opts.OnWait = false, c.logWait(ctx, "waiting for other git commands", c.at)
	if lease, err = lockfile.Acquire(bounded, c.at.lease, opts); err != nil && bounded.Err() != nil {
		return nil, ctx.Err()
	}
	return lease, err
}

// stopCredentialCaches spares them while a git is at work: it may be using
// one, and nothing could be removed anyway.
func (c cleaner) stopCredentialCaches(ctx context.Context) {
	if _, busy := c.findGits(c.at.Layout).MayHold(os.Geteuid()); busy {
		return
	}
	for _, pid := range gitproc.StopCredentialDaemons(c.at.lease) {
		c.log.InfoContext(ctx, "stopped a credential cache that had inherited the lease", "pid", pid)
	}
}

func (r *Repo) logWait(ctx context.Context, message string, at location) func(lockfile.Holder) {
	return func(holder lockfile.Holder) {
		attrs := []slog.Attr{slog.String("dir", at.dir)}
		if holder.PID != 0 {
			attrs = append(attrs, slog.Int("pid", holder.PID), slog.String("host", holder.Host), slog.String("purpose", holder.Purpose))
		}
		r.log.LogAttrs(ctx, slog.LevelInfo, message, attrs...)
	}
}

// leaseIsHeld does not go through lockfile, which would create files.
func leaseIsHeld(ctx context.Context, at location) (bool, error) {
	lingering, cancel := context.WithTimeout(ctx, lingerTime)
	defer cancel()
	answer, err := alive.Await(lingering, at.lease)
	switch {
	case answer == alive.Gone, errors.Is(err, fs.ErrNotExist): // see runlog.Run.Detached
		return false, nil
	case answer == alive.Left:
		return true, ctx.Err()
	}
	return true, err
}

// poll calls isBusy until it says no or fails, or the patience is used up, and returns its last answer.
func poll(ctx context.Context, patience time.Duration, isBusy func() (bool, error)) (bool, error) {
	for deadline := time.Now().Add(patience); ; {
		isLast := time.Now().After(deadline)
		if busy, err := isBusy(); !busy || err != nil || isLast {
			return busy && err == nil, err
		}
		if cmdutil.ClosedWithin(ctx.Done(), lingerPoll) {
			return false, ctx.Err()
		}
	}
}

// release does not fail the work that the lock covered, which is done.
func (r *Repo) release(ctx context.Context, lock *lockfile.Lock) {
	r.logReleaseError(ctx, lock.Release())
}

func (r *Repo) logReleaseError(ctx context.Context, err error) {
	if err != nil {
		r.log.WarnContext(ctx, "could not release a lock in good order", "dir", r.dir, "error", err)
	}
}
