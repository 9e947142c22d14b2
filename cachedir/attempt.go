package cachedir

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"

	"github.com/procsafe/procsafe/cachedir/internal/schedule"
	"github.com/procsafe/procsafe/cachedir/internal/stage"
	"github.com/procsafe/procsafe/cachedir/internal/store"
	"github.com/procsafe/procsafe/cachedir/internal/tree"
	"github.com/procsafe/procsafe/internal/alive"
	"github.com/procsafe/procsafe/internal/volume"
	"github.com/procsafe/procsafe/lockfile"
)

// attempt runs the tool once. An [*Error] means that the tool failed or that its
// success could not be kept; any other error is the cache's own.
func (c *Cache) attempt(ctx context.Context, tool tool, history *history) error {
	defer tool.abandon()
	inv, err := tool.invocation()
	if err != nil {
		return annotate(err)
	}
	dir, err := filepath.EvalSymlinks(inv.Dir)
	if err != nil {
		return annotate(fmt.Errorf("the workspace cannot be used: %w", err))
	}
	cacheID, err := c.store.Attach(ctx)
	if err != nil {
		return annotate(err)
	}

	// Inits of one workspace take turns. The same lock keeps others from taking
	// the stage for a dead init's.
	turn := store.NewKey("init", store.Hostname(), dir)
	opts, waited := c.waitOptions(ctx, &history.report, "waiting for another init of the workspace", slog.String("path", dir))
	defer waited()
	opts.Purpose = initPurpose + dir
	var failed *Error
	callersHolds := alive.From(ctx)
	inTurn := func(ctx context.Context) (err error) {
		waited()
		// The turn ends with its runner, so that the next init can tell a wait for a
		// live one from a wait for orphans, and waits for no orphaned fetch into a mirror.
		ctx = alive.WithOnly(ctx, callersHolds)
		toolHold, err := c.outlastOrphans(ctx, dir, &history.report)
		if err != nil {
			return err
		}
		// A credential cache may stay. The turn's own release reports a lost cache.
		defer func() { _ = toolHold.Revoke() }()
		if err := volume.RefreshTree(ctx, tree.RealPath(inv.DataDir)); err != nil {
			return err
		}
		req := request{Invocation: inv, tool: tool.identity(), offline: history.offline, surprised: slices.Contains(history.repaired, causeSurprise)}
		req.tool.Name = history.toolName
		failed, err = c.steps(ctx, req, tool, toolHold, turn, history)
		return err
	}
	err = c.store.Do(ctx, turn, opts, func(ctx context.Context) error {
		if !volume.IsRemote(dir) {
			return inTurn(ctx)
		}
		waited()
		// There the path is one workspace on all hosts.
		return c.store.Do(ctx, store.NewKey("shared", dir), opts, inTurn)
	})

	if ctx.Err() == nil && !c.store.Is(cacheID) {
		// Even after a success, the workspace links to packages that are gone.
		if failed == nil {
			failed = &Error{Err: errors.Join(lockfile.ErrReplaced, err), undone: true}
		}
		failed.cause = causeReplaced
	}
	if failed == nil {
		return annotate(err)
	}
	if err != nil {
		c.log.WarnContext(ctx, "could not clean up after a failed init", "error", err)
	}
	failed.attempts = history.report.Attempts
	return failed
}

// outlastOrphans waits for what a killed runner's init has left running, and returns
// the Hold by which this tool can be waited for in turn. Its turn ended with that
// runner, but its git still writes a module's directory, and removes it if the clone fails.
func (c *Cache) outlastOrphans(ctx context.Context, dir string, report *Report) (*alive.Hold, error) {
	if !alive.Supported {
		return nil, nil
	}
	opts, waited := c.waitOptions(ctx, report, "waiting for the tool of a killed init to end", slog.String("path", dir))
	defer waited()
	opts.Inherit, opts.Purpose = true, "the tool of "+initPurpose+dir
	lock, err := c.store.Lock(ctx, store.NewKey("tool", store.Hostname(), dir), opts)
	if err != nil {
		return nil, err
	}
	return alive.New(lock), nil
}

// steps is an init from start to end. The caller holds the lock turn.
func (c *Cache) steps(ctx context.Context, req request, tool tool, toolHold *alive.Hold, turn store.Key, history *history) (*Error, error) {
	// Stage. The tool gets a plugin cache of its own, so whatever it rewrites
	// there, no other workspace's plan is running it.
	staged, err := stage.New(ctx, c.store, turn)
	if err != nil {
		return nil, err
	}
	defer staged.Remove()

	// Plan. Find what the store can serve, and claim the downloads of the rest, so
	// that other inits wait for them. After a wait, everything is read again.
	claims := schedule.New(c.store, initPurpose+tree.RealPath(req.Dir))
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

	// Distrust. A module counts as installed only if a receipt vouches for it.
	installed, err := c.distrustDamage(ctx, req.Invocation)
	if err != nil {
		return nil, err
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
	history.report.Attempts++
	failed := run(alive.With(ctx, toolHold), tool, seeded.env, plan.Workspace, staged, claims)
	stopServing()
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
	// has, and point the workspace's links past the stage.
	kept, err := c.keep(ctx, plan, staged, lock, failed)
	history.note(ctx, c.log, kept)
	if err = errors.Join(lockErr, err, plan.Workspace.Unread()); failed != nil || err != nil {
		return failed, err
	}

	// Verify. Only what is whole and on the disk is a success.
	if err := verify(ctx, plan, installed); err != nil {
		return nil, err
	}
	c.correctForecast(ctx, plan, lock)
	claims.Done()
	return nil, nil
}
