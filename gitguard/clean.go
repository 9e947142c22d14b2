package gitguard

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/procsafe/procsafe/gitguard/internal/filestamp"
	"github.com/procsafe/procsafe/gitguard/internal/gitdir"
	"github.com/procsafe/procsafe/gitguard/internal/runlog"
	"github.com/procsafe/procsafe/lockfile"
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

// sweep cleans under the exclusive lease.
func (r *Repo) sweep(ctx context.Context, at site, lease *lockfile.Lock) (Report, error) {
	runs, err := at.runs()
	if err != nil {
		return Report{}, err
	}
	suspects, walkErr := findSuspects(ctx, at)
	if ctx.Err() != nil {
		return Report{}, ctx.Err()
	}
	locks := r.judge(at, suspects, runs, false)
	if slices.ContainsFunc(locks, func(lock Lock) bool { return lock.Verdict == Stale }) {
		r.beforeRemoval()
		// One look at the processes can miss a git that forks and exits during it.
		for i, second := range r.judge(at, suspects, runs, false) {
			if locks[i].Verdict == Stale {
				locks[i] = second
			}
		}
	}

	var report Report
	var kept []suspect
	for i, lock := range locks {
		if lock.Verdict == Stale {
			removeErr := remove(at, lease, suspects[i])
			switch {
			case removeErr == nil:
				r.logRemoval(ctx, suspects[i], lock)
				report.Removed = append(report.Removed, lock)
				continue
			case errors.Is(removeErr, fs.ErrNotExist):
				continue
			case errors.Is(removeErr, errChanged):
				lock.Verdict, lock.Reason = Live, "it was replaced or written while it was being judged"
			case errors.Is(removeErr, lockfile.ErrReplaced):
				lock.Verdict, lock.Reason = Unknown, "the lease file was replaced while it was being judged: clean again"
			case err == nil:
				err = removeErr
			}
		}
		r.log.DebugContext(ctx, "kept a lock", "path", lock.Path, "verdict", lock.Verdict, "reason", lock.Reason)
		report.Kept, kept = append(report.Kept, lock), append(kept, suspects[i])
	}
	retire(at, runs, kept, walkErr == nil)
	return report, errors.Join(walkErr, err)
}

func (r *Repo) logRemoval(ctx context.Context, file suspect, lock Lock) {
	message := "removed a stale lock"
	if file.Temporary {
		message = "removed a dead temporary file"
	}
	r.log.InfoContext(ctx, message, "path", lock.Path, "reason", lock.Reason)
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

var errChanged = errors.New("the file is not the one that was judged")

// remove unlinks the file that was judged, and no other. While that file
// exists, no git can make another of its name.
func remove(at site, lease *lockfile.Lock, file suspect) error {
	if err := lease.Check(); err != nil {
		return fmt.Errorf("%w: %s", lockfile.ErrReplaced, err.Error())
	}
	stamp, err := filestamp.Of(file.Path)
	if err != nil {
		return err
	}
	if !stamp.Same(file.stamp) {
		return errChanged
	}
	top := at.Common
	if !gitdir.Within(top, file.Path) {
		top = at.Git
	}
	if file.PIDFile != "" { // first, while the lock still keeps a new one away
		_ = removeBelow(top, file.PIDFile, (*os.Root).Remove) // alone it blocks nothing
	}
	return removeBelow(top, file.Path, (*os.Root).Remove)
}

// removeBelow does not leave top, even if a directory has just become a link.
func removeBelow(top, path string, remove func(*os.Root, string) error) error {
	relative, err := filepath.Rel(top, path)
	if err != nil {
		return err
	}
	root, err := os.OpenRoot(top)
	if err != nil {
		return err
	}
	defer root.Close()
	if err := remove(root, relative); err != nil {
		return fmt.Errorf("in %s: %w", top, err)
	}
	return nil
}

// retire drops the records that explain nothing any more. It gives the others
// an end, so that they never explain a later lock. A record that cannot be
// changed only costs another sweep.
func retire(at site, runs []runlog.Run, kept []suspect, sawAll bool) {
	for _, run := range runs {
		needed := slices.ContainsFunc(kept, func(file suspect) bool {
			_, ok := witness([]runlog.Run{run}, file)
			return ok
		})
		switch {
		case sawAll && !needed && at.owns(run):
			_ = os.Remove(run.Path)
		case !run.Torn() && !run.Detached && run.Ended.IsZero():
			_, _ = runlog.End(run.Path, runlog.NoEnd)
		}
	}
}
