package cachedir

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"

	"github.com/procsafe/procsafe/cachedir/internal/schedule"
	"github.com/procsafe/procsafe/cachedir/internal/stage"
	"github.com/procsafe/procsafe/cachedir/internal/store"
	"github.com/procsafe/procsafe/internal/alive"
	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/internal/moduledir"
	"github.com/procsafe/procsafe/lockfile"
)

// steps is an init from start to end. The caller holds the lock turn.
func (c *Cache) steps(ctx context.Context, req request, tool tool, toolHold *alive.Hold, install *moduledir.Install,
	turn store.Key, history *history,
) (*Error, error) {
	// Stage. The tool gets a plugin cache of its own, so whatever it rewrites
	// there, no other workspace's plan is running it.
	staged, err := stage.New(ctx, c.store, turn)
	if err != nil {
		return nil, err
	}
	defer staged.Remove()

	// Plan. Find what the store can serve, and claim the downloads of the rest, so
	// that other inits wait for them. After a wait, everything is read again.
	claims := schedule.New(c.store, initPurpose+disk.RealPath(req.Dir))
	defer claims.Release()
	var plan plan
	for claimed := false; !claimed; {
		if plan = c.plan(ctx, req); req.offline {
			plan, err = plan.forOffline()
		}
		if err = cmp.Or(ctx.Err(), err); err != nil {
			return nil, err
		}
		claimed, err = claims.Take(ctx, plan.downloads(), func(provider string) (lockfile.Options, func()) {
			return c.waitOptions(ctx, &history.report, "waiting for another init to fetch a provider", slog.String("provider", provider))
		})
		if err != nil {
			return nil, err
		}
	}

	// Seed. Link into the stage only the packages that the tool will accept: it
	// would download over any other, through the link.
	seeded, err := c.seed(ctx, plan, staged)
	if err != nil {
		return nil, err
	}
	defer tidy(plan, seeded)
	if req.offline {
		if err := c.offerOffline(plan, seeded, staged); err != nil {
			return nil, err
		}
	}

	// Run.
	stopServing := c.serveModules(ctx, plan, staged, seeded.env, &history.report)
	defer stopServing()
	toolCtx, markerEnv, err := install.Begin(alive.With(ctx, toolHold))
	if err != nil {
		return nil, err
	}
	maps.Copy(seeded.env, markerEnv)
	history.report.Attempts++
	failed := run(toolCtx, tool, seeded, plan.Workspace, staged, claims)
	stopServing()
	modulesErr := install.End(ctx, outcomeOf(failed))
	_ = plan.Workspace.Unread() // until now, that cost only a download
	plan.Workspace.Locate()

	// From here on a cancel is ignored: the workspace has to be left in order.
	ctx = context.WithoutCancel(ctx)

	// Complete the lock file with the hashes that downloads would have added. If a
	// stored package turns out to be damaged, a success is none.
	lock, failed, lockErr := c.completeLock(ctx, plan, seeded, failed)
	if err := plan.Workspace.Unread(); err != nil {
		return failed, err
	}
	if failed != nil && failed.cause == causeNewTool {
		history.toolName = lock.Tool()
	}
	if failed == nil && ranElsewhere(plan, seeded, staged, lock) {
		return nil, errElsewhere
	}

	// Keep. Move into the store, by rename, each download whose hash the lock file
	// has, and give the workspace hard links in place of its links into the stage.
	kept, err := c.keep(ctx, plan, seeded, staged, lock, failed)
	history.note(ctx, c.log, kept)
	if err = errors.Join(modulesErr, lockErr, err, plan.Workspace.Unread()); failed != nil || err != nil {
		return failed, err
	}

	// Verify. Only what is whole and on the disk is a success.
	if err := plan.Workspace.Flush(ctx); err != nil {
		return nil, err
	}
	c.correctForecast(ctx, plan, lock)
	claims.Done()
	return nil, nil
}
