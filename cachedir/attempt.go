package cachedir

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"sync"

	"github.com/procsafe/procsafe/cachedir/internal/store"
	"github.com/procsafe/procsafe/internal/alive"
	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/internal/moduledir"
	"github.com/procsafe/procsafe/internal/tf"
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
		install, err := c.lockModules(ctx, inv, &history.report)
		if err != nil {
			return err
		}
		defer install.Unlock()
		defer install.Report(ctx, c.log)
		if err := disk.RefreshTree(ctx, disk.RealPath(inv.DataDir)); err != nil {
			return err
		}
		req := request{Invocation: inv, tool: tool.identity(), offline: history.offline, cautious: history.cautious(inv)}
		req.tool.Name = history.toolName
		failed, err = c.steps(ctx, req, tool, toolHold, install, turn, history)
		return err
	}
	err = c.store.Do(ctx, turn, opts, func(ctx context.Context) error {
		if !disk.IsRemote(dir) {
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

// lockModules also waits for those whom the cache's locks do not show: a get, an init on
// another cache or on none, and the orphans of a tool that inherited nothing.
func (c *Cache) lockModules(ctx context.Context, inv tf.Invocation, report *Report) (*moduledir.Install, error) {
	opts, waited := c.waitOptions(ctx, report, "waiting for an earlier init or get of the workspace to end", slog.String("path", inv.Dir))
	defer waited()
	return moduledir.Lock(ctx, inv, sync.OnceFunc(func() { opts.OnWait(lockfile.Holder{}) }))
}
