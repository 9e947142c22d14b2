package cachedir

import (
	"context"
	"errors"
	"slices"

	"github.com/procsafe/procsafe/cachedir/internal/replay"
	"github.com/procsafe/procsafe/cachedir/internal/workspace"
)

// completeLock adds the remembered hashes to the lock file that the tool wrote, and
// judges the init again in the light of what has become of the seeds.
func (a *attempt) completeLock(ctx context.Context) error {
	ws := a.plan.Workspace
	undone, err := a.plan.Complete(ctx, a.seeded.seeds, a.seeded.lockText, a.lock, a.links, a.failed == nil)
	switch {
	case a.failed != nil:
		// The tool's words for a damaged package differ by version, so the content decides.
		for _, seed := range a.seeded.seeds {
			isSuspect := !a.failed.stopped() && mentions(a.failed.text, workspace.Name(seed.Address))
			if isSuspect && a.packages.Damaged(ctx, seed.Package) {
				a.failed.cause = causeDamaged
			}
		}
	case undone == replay.OtherTool:
		a.failed, a.history.toolName = undoneBy(causeNewTool), a.lock.Tool()
	case undone == replay.Unconfirmed:
		a.failed = undoneBy(causeUnconfirmed)
	case undone == replay.Damaged || a.lostSeed(ctx):
		a.failed = undoneBy(causeDamaged)
	case len(a.seeded.early) > 0 && len(a.plan.forecast.RemoteModules) > 0 && a.lock.Text != ws.Lock.Text:
		// A module has changed its providers, so keepsLockFile was wrong.
		a.failed = undoneBy(causeSurprise)
		return errors.Join(err, a.withdrawEarly(), ws.RestoreLock())
	}
	return err
}

// lostSeed reports one that was damaged or removed after the tool had checked it.
func (a *attempt) lostSeed(ctx context.Context) bool {
	return slices.ContainsFunc(a.seeded.seeds, func(seed replay.Seed) bool {
		_, installed := a.links[seed.Release]
		return installed && !a.packages.Sound(ctx, seed.Package)
	})
}
