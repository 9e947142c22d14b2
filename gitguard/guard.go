package gitguard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/procsafe/procsafe/gitguard/internal/checkout"
	"github.com/procsafe/procsafe/gitguard/internal/gitdir"
	"github.com/procsafe/procsafe/gitguard/internal/runlog"
	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/lockfile"
)

var errBusy = errors.New("the repository needs a repair, which must wait")

// guard is the [checkout.Guard] of one Sync.
type guard struct {
	repo *Repo
	at   location
	turn *lockfile.Lock // a host that has lost it starts no git and no repair; nil while a Sync only looks
}

// A gitError lets the steps of a Sync see the cause of an [*Error].
type gitError struct{ failed *Error }

func (e gitError) Error() string   { return e.failed.Error() }
func (e gitError) Unwrap() []error { return []error{e.failed, e.failed.cause} }

func (g guard) Git(ctx context.Context, call checkout.Call) (string, error) {
	if err := g.checkTurn(); err != nil {
		return "", err
	}
	call.OfSync, call.Unleased = true, g.turn == nil
	stdout, _, err := g.repo.invoke(ctx, call)
	var failed *Error
	if errors.As(err, &failed) {
		return stdout, gitError{failed}
	}
	return stdout, err
}

// checkTurn leaves a lock file that was replaced to the check at the Sync's end.
func (g guard) checkTurn() error {
	if g.turn == nil {
		return nil
	}
	if err := g.turn.Check(); errors.Is(err, lockfile.ErrLost) {
		return err
	}
	return nil
}

func (g guard) HasRuns() bool {
	runs, err := g.at.runs()
	return slices.ContainsFunc(runs, func(run runlog.Run) bool { return !run.Over() }) || err != nil
}

func (g guard) Alone(ctx context.Context, paths []string, repair func() error) error {
	lease, err := g.repo.cleanerOf(g.at).monopolize(ctx, waitForOthers)
	if err != nil {
		return err
	}
	if lease == nil {
		return fmt.Errorf("%w: another command, or a process that it started, holds the lease", errBusy)
	}
	defer g.repo.release(ctx, lease)
	if git, found := g.repo.findGits(g.at.Layout).MayHold(os.Geteuid()); found {
		return fmt.Errorf("%w: %v", errBusy, git)
	}
	report, err := g.repo.cleanerOf(g.at).sweep(ctx, lease, leaseState{})
	if err == nil {
		err = blockedBy(report, paths...)
	}
	if err == nil {
		err = cmp.Or(lease.Check(), g.checkTurn())
	}
	if err != nil {
		return err
	}
	return repair()
}

// AwaitCheckouts needs no exclusive lease, which a busy repository never grants:
// a git that writes the work tree holds a lock file, and a guarded one its record.
func (g guard) AwaitCheckouts(ctx context.Context, gitDir string) error {
	locks := []string{filepath.Join(gitDir, "index.lock"), filepath.Join(gitDir, "HEAD.lock")}
	busy, err := poll(ctx, g.repo.patience, func() (bool, error) {
		runs, err := g.at.runs()
		return slices.ContainsFunc(runs, func(run runlog.Run) bool { return run.Held && command{name: run.Command}.writesFiles() }), err
	})
	if busy {
		return fmt.Errorf("%w: a git that writes the work tree, or a process that it started, is still running", errBusy)
	}
	if err != nil || !slices.ContainsFunc(locks, disk.Exists) {
		return err
	}
	report, err := g.repo.cleanerOf(g.at).clean(ctx, waitForOthers)
	if err != nil {
		return err
	}
	return blockedBy(report, locks...)
}

// blockedBy fails if a lock was kept at or below one of the paths: a hidden git may hold it.
func blockedBy(report Report, paths ...string) error {
	for _, lock := range report.Kept {
		if gitdir.HasLockName(lock.Path) && slices.ContainsFunc(paths, func(path string) bool { return disk.Within(path, lock.Path) }) {
			return fmt.Errorf("%w: %s", errBusy, describeKept(lock))
		}
	}
	return nil
}
