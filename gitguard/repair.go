package gitguard

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/procsafe/procsafe/gitguard/internal/gitdir"
	"github.com/procsafe/procsafe/internal/atomicfile"
)

var errBusy = errors.New("the repository needs a repair, which must wait")

// alone runs a repair while no git is at work in the repository, and no lock
// remains at or below the guarded paths: a hidden git may hold it.
func (s *syncer) alone(ctx context.Context, guarded []string, repair func() error) error {
	lease, err := s.monopolize(ctx, s.at, waitForOthers)
	if err != nil {
		return err
	}
	if lease == nil {
		return fmt.Errorf("%w: another command, or a process that it started, holds the lease", errBusy)
	}
	defer s.release(ctx, lease)
	if git, found := s.findGits(s.at.Layout).MayHold(os.Geteuid()); found {
		return fmt.Errorf("%w: %v", errBusy, git)
	}
	report, err := s.sweep(ctx, s.at, lease)
	if err != nil {
		return err
	}
	for _, lock := range report.Kept {
		if slices.ContainsFunc(guarded, func(path string) bool { return gitdir.Within(path, lock.Path) }) {
			return fmt.Errorf("%w: %s", errBusy, describeKept(lock))
		}
	}
	return repair()
}

// discard removes path, which lies below top, with all that it holds.
func (s *syncer) discard(ctx context.Context, top, path, reason string) error {
	if !gitdir.Exists(path) {
		return nil
	}
	err := removeBelow(top, path, (*os.Root).RemoveAll)
	if err == nil {
		s.logRepair(ctx, path, reason)
	}
	return err
}

func (r *Repo) logRepair(ctx context.Context, path, reason string) {
	r.log.InfoContext(ctx, "repaired the repository", "path", path, "reason", reason)
}

func (s *syncer) rewrite(ctx context.Context, path, value, reason string) error {
	err := atomicfile.Write(path, []byte(value+"\n"), 0o666)
	if err == nil {
		s.logRepair(ctx, path, reason)
	}
	return err
}
