package gitguard

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/procsafe/procsafe/gitguard/internal/gitdir"
	"github.com/procsafe/procsafe/gitguard/internal/runlog"
	"github.com/procsafe/procsafe/internal/filestamp"
	"github.com/procsafe/procsafe/lockfile"
)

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
	var report Report
	var kept []suspect
	for i, lock := range r.judgeTwice(at, suspects, runs) {
		if lock.Verdict == Stale {
			switch removeErr := remove(at, lease, suspects[i]); {
			case removeErr == nil:
				r.logRemoval(ctx, suspects[i], lock)
				report.Removed = append(report.Removed, lock)
				continue
			case errors.Is(removeErr, errChanged):
				lock.Verdict, lock.Reason = Live, "it was replaced or written while it was being judged"
			case errors.Is(removeErr, errLeaseLost):
				lock.Verdict, lock.Reason = Unknown, "the lease file was replaced while it was being judged: clean again"
			case errors.Is(removeErr, fs.ErrNotExist):
				continue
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

// judgeTwice confirms each stale verdict with a second look at the processes:
// one look can miss a git that is just starting another program.
func (r *Repo) judgeTwice(at site, suspects []suspect, runs []runlog.Run) []Lock {
	locks := r.judge(at, suspects, runs, false)
	if !slices.ContainsFunc(locks, func(lock Lock) bool { return lock.Verdict == Stale }) {
		return locks
	}
	r.beforeRemoval()
	for i, second := range r.judge(at, suspects, runs, false) {
		if locks[i].Verdict == Stale {
			locks[i] = second
		}
	}
	return locks
}

func (r *Repo) logRemoval(ctx context.Context, file suspect, lock Lock) {
	message := "removed a stale lock"
	if file.Temporary {
		message = "removed a dead temporary file"
	}
	r.log.InfoContext(ctx, message, "path", lock.Path, "reason", lock.Reason)
}

var (
	errChanged   = errors.New("the file is not the one that was judged")
	errLeaseLost = errors.New("the lease no longer keeps others out")
)

// remove unlinks the file that was judged, and no other. While that file
// exists, no git can make another of its name.
func remove(at site, lease *lockfile.Lock, file suspect) error {
	if lease.Check() != nil {
		return errLeaseLost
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
