package journal

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/lockfile"
)

// Forget deletes the state's directory if it has been unused for so long, and
// holds neither an unsaved state nor the record of a run that is live or was cut
// off. It returns the state's key, if that is known, and never waits.
func (s *State) Forget(ctx context.Context, unusedFor time.Duration, dryRun bool) (key string, forgotten bool, err error) {
	// Most states are in use, and that takes no lock to see.
	if now, err := disk.Now(s.dir); err == nil && now.Sub(disk.Modified(s.path(statusName))) < unusedFor {
		return "", false, nil
	}
	ledger, err := s.lock(ctx, lockfile.Options{NoWait: true})
	if errors.Is(err, lockfile.ErrLocked) {
		return "", false, nil
	} else if err != nil {
		return "", false, err
	}
	defer ledger.Close()
	now, nowErr := disk.Now(s.dir)
	summary, err := s.Summarise()
	entries, listErr := disk.ReadDir(s.dir)
	isOpen := func(run Run) bool { return run.Outcome != Complete }
	isNeeded := len(summary.Unsaved) > 0 || slices.ContainsFunc(ledger.Runs, isOpen)
	if err = errors.Join(nowErr, err, listErr); err != nil || isNeeded || now.Sub(summary.LastUsed) < unusedFor {
		return "", false, err
	}
	key = cmp.Or(summary.State, s.Name())
	if dryRun {
		return key, true, nil
	}
	for _, entry := range entries {
		if name := entry.Name(); strings.HasSuffix(name, ".lock") && name != gateName {
			// A daemon of a killed run, or a Resolve, may hold it.
			if err := lockfile.Remove(ctx, s.path(name)); errors.Is(err, lockfile.ErrLocked) {
				return "", false, nil
			} else if err != nil {
				return "", false, err
			}
		}
	}
	if err := ledger.gate.Check(); err != nil {
		return "", false, err
	}
	for _, entry := range entries {
		if name := entry.Name(); strings.Contains(name, ".json") || strings.HasPrefix(name, strayPrefix) || disk.IsTemp(name) {
			err = errors.Join(err, os.RemoveAll(s.path(name)))
		}
	}
	// NFS refuses this while a daemon of a finished run has its witness open.
	_ = os.RemoveAll(s.path(witnessesDir))
	if err = errors.Join(err, ledger.gate.Remove()); err == nil {
		_ = os.Remove(s.dir) // it stays if a run has just begun
	}
	return key, err == nil, err
}
