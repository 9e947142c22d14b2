package gitguard

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/procsafe/procsafe/gitguard/internal/checkout"

	"github.com/procsafe/procsafe/gitguard/internal/runlog"
	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/lockfile"
)

// sweepLock keeps sweeps of a busy repository apart from each other, and from
// any command that could not write its record.
func (at location) sweepLock() string { return at.lease + ".sweep" }

// sweepBusy cleans while others hold the lease, and holds up none of them.
func (c cleaner) sweepBusy(ctx context.Context) (Report, error) {
	runs, err := c.at.runs()
	if err != nil {
		return Report{}, err
	}
	if slices.ContainsFunc(runs, runlog.Run.Over) {
		// The shared lease keeps out a sweep that has the exclusive one.
		if lease, err := lockfile.Acquire(ctx, c.at.lease, lockfile.Options{Shared: true, NoWait: true, Purpose: "cleaning"}); err == nil {
			defer c.release(ctx, lease)
			if alone, err := lockfile.Acquire(ctx, c.at.sweepLock(), lockfile.Options{NoWait: true, Purpose: "cleaning"}); err == nil {
				defer c.release(ctx, alone)
				return c.sweep(ctx, lease, leaseState{held: true, recorded: true})
			}
		}
	}
	files, err := findLeftovers(ctx, c.at)
	kept, judgeErr := c.judge(files, nil, leaseState{held: true})
	return Report{Kept: kept}, errors.Join(err, judgeErr)
}

// sweep removes the stale locks, and the records that explain nothing any more.
func (c cleaner) sweep(ctx context.Context, lease *lockfile.Lock, others leaseState) (Report, error) {
	// Only a run that was over before the walk is sure to have left nothing that it missed.
	over, err := c.at.runs()
	if err != nil {
		return Report{}, err
	}
	files, walkErr := findLeftovers(ctx, c.at)
	if ctx.Err() != nil {
		return Report{}, ctx.Err()
	}
	runs := over
	if others.held {
		over = slices.DeleteFunc(over, func(run runlog.Run) bool { return !run.Over() })
		// Whoever made a file had written its record before the walk saw that file.
		if runs, err = c.at.runs(); err != nil {
			return Report{}, err
		}
	}
	var report Report
	var kept []leftover
	locks, err := c.judgeTwice(files, runs, others)
	for i, lock := range locks {
		if lock.Verdict == Stale {
			switch removeErr := remove(c.at, lease, files[i]); {
			case removeErr == nil:
				c.logRemoval(ctx, files[i], lock)
				report.Removed = append(report.Removed, lock)
				continue
			case errors.Is(removeErr, errChanged):
				lock.Verdict, lock.Reason = Live, "it was replaced or written while it was being judged"
			case errors.Is(removeErr, lockfile.ErrReplaced) || errors.Is(removeErr, lockfile.ErrLost):
				lock.Verdict, lock.Reason = Unknown, "the lease file was replaced while it was being judged: clean again"
			case errors.Is(removeErr, fs.ErrNotExist):
				continue
			case err == nil:
				err = removeErr
			}
		}
		c.log.DebugContext(ctx, "kept a lock", "path", lock.Path, "verdict", lock.Verdict, "reason", lock.Reason)
		report.Kept, kept = append(report.Kept, lock), append(kept, files[i])
	}
	retire(c.at, over, kept, walkErr == nil)
	return report, errors.Join(walkErr, err)
}

// judgeTwice confirms each stale verdict with a second look at the processes:
// one look can miss a git that is just starting another program.
func (c cleaner) judgeTwice(files []leftover, runs []runlog.Run, lease leaseState) ([]Lock, error) {
	locks, err := c.judge(files, runs, lease)
	if !slices.ContainsFunc(locks, func(lock Lock) bool { return lock.Verdict == Stale }) {
		return locks, err
	}
	c.beforeRemoval()
	again, err := c.judge(files, runs, lease)
	for i, second := range again {
		if locks[i].Verdict == Stale {
			locks[i] = second
		}
	}
	return locks, err
}

func (c cleaner) logRemoval(ctx context.Context, file leftover, lock Lock) {
	message := "removed a stale lock"
	if file.Temporary {
		message = "removed a dead temporary file"
	}
	c.noteRepair(ctx, checkout.StaleLock)
	c.log.InfoContext(ctx, message, "path", lock.Path, "reason", lock.Reason)
}

var errChanged = errors.New("the file is not the one that was judged")

// remove unlinks the file that was judged, and no other. While that file
// exists, no git can make another of its name.
func remove(at location, lease *lockfile.Lock, file leftover) error {
	if err := lease.Check(); err != nil {
		return err
	}
	stamp, err := disk.StampOf(file.Path)
	if err != nil {
		return err
	}
	if !stamp.Same(file.stamp) {
		return errChanged
	}
	top := at.Common
	if !disk.Within(top, file.Path) {
		top = at.Git
	}
	if file.Path == at.GitmodulesLock() {
		top = filepath.Dir(file.Path)
	}
	if file.PIDFile != "" { // first, while the lock still keeps a new one away
		_ = disk.RemoveBelow(top, file.PIDFile, (*os.Root).Remove) // alone it blocks nothing
	}
	if file.Temporary { // which may be a directory
		return disk.RemoveBelow(top, file.Path, (*os.Root).RemoveAll)
	}
	return disk.RemoveBelow(top, file.Path, (*os.Root).Remove)
}

// retire drops the records that explain nothing any more. It gives the others
// an end, so that they never explain a later lock. A record that cannot be
// changed only costs another sweep.
func retire(at location, runs []runlog.Run, kept []leftover, sawAll bool) {
	for _, run := range runs {
		needed := slices.ContainsFunc(kept, func(file leftover) bool {
			_, ok := runThatLeft([]runlog.Run{run}, file)
			return ok
		})
		switch {
		case run.Outcome == runlog.NoEnd && run.Ended.IsZero() && mayRunElsewhere(at, run):
		case sawAll && !needed && at.owns(run):
			_ = os.Remove(run.Path)
		case !run.Torn() && !run.Detached && run.Ended.IsZero():
			_, _ = runlog.End(run.Path, runlog.NoEnd)
		}
	}
}

// mayRunElsewhere reports whether the run is another host's, on a volume where
// a free lease says nothing about that host.
func mayRunElsewhere(at location, run runlog.Run) bool {
	host, _ := os.Hostname() // without it, every run is another host's
	return run.Host != host && errors.Is(lockfile.CheckVolume(at.Common), errors.ErrUnsupported)
}
