package cachedir

import (
	"context"
	"errors"
	"os"
	"slices"

	"github.com/procsafe/procsafe/cachedir/internal/providerlock"
	"github.com/procsafe/procsafe/cachedir/internal/replay"
	"github.com/procsafe/procsafe/cachedir/internal/tfconfig"
)

// completeLock returns the lock file that the tool wrote, and the init's failure
// in the light of what has become of the seeds.
func (c *Cache) completeLock(ctx context.Context, p plan, s seeded, failed *Error) (providerlock.File, *Error, error) {
	lock, _ := p.Workspace.ReadLock()
	err := p.Complete(ctx, s.seeds, s.lockText, lock, failed == nil)
	undone := errors.Is(err, replay.ErrDamaged) || errors.Is(err, replay.ErrOtherTool) || errors.Is(err, replay.ErrUnconfirmed)
	switch {
	case failed != nil:
		// The tool's words for a damaged package differ by version, so the content decides.
		for _, seed := range s.seeds {
			if !failed.stopped() && mentions(failed.text, tfconfig.Name(seed.Address)) && c.store.Damaged(ctx, seed.Package) {
				failed.cause = causeDamaged
			}
		}
	case errors.Is(err, replay.ErrOtherTool):
		failed = undoneBy(causeNewTool)
	case errors.Is(err, replay.ErrUnconfirmed):
		failed = undoneBy(causeUnconfirmed)
	case undone || c.lostSeed(ctx, p, s):
		failed = undoneBy(causeDamaged)
	case len(s.early) > 0 && len(p.forecast.RemoteModules) > 0 && lock.Text != p.Workspace.Lock.Text:
		// A module has changed its providers, so keepsLockFile was wrong.
		for _, seed := range s.early {
			err = errors.Join(err, os.RemoveAll(seed.In(p.Workspace.Providers)))
		}
		failed, err = undoneBy(causeSurprise), errors.Join(err, p.Workspace.RestoreLock())
	}
	if undone {
		err = nil
	}
	return lock, failed, err
}

// lostSeed reports one that was damaged or removed after the tool had checked it.
func (c *Cache) lostSeed(ctx context.Context, p plan, s seeded) bool {
	links := p.Workspace.Links()
	return slices.ContainsFunc(s.seeds, func(seed replay.Seed) bool {
		_, installed := links[seed.Slot]
		return installed && !c.store.Sound(ctx, seed.Package)
	})
}
