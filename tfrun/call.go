package tfrun

import (
	"context"
	"errors"
	"io/fs"
	"os/exec"
	"slices"

	"github.com/procsafe/procsafe/cachedir"
	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/internal/alive"
	"github.com/procsafe/procsafe/internal/moduledir"
	"github.com/procsafe/procsafe/internal/tf"
	"github.com/procsafe/procsafe/statelock"
)

// A call is one Run. It nests the guard, the cache and execx, as far as the command
// needs them. A layer that fails before the tool has started is left out, since the
// plain tool would have run.
type call struct {
	*Runner
	inv    tf.Invocation
	report *Report

	newCmd func() *exec.Cmd
	unused *exec.Cmd   // the one that was made to be read, until a layer gets it
	made   []*exec.Cmd // those that layers have got

	slot     *alive.Hold // nil where nothing caps the commands
	restores []func()    // one for each Cmd that has the slot

	missing []error // why a layer was left out
}

func (c *call) run(ctx context.Context, state string, ws statelock.Workspace) (err error) {
	if readsModules(c.inv) {
		if err := moduledir.Check(c.inv); err != nil {
			return err
		}
	}
	start := c.startBare
	isInit := c.inv.Subcommand == "init" && c.cache != nil
	if isInit {
		start = c.startInit
	}
	if c.guard != nil && (ws.CanLock() || c.inv.Subcommand == "force-unlock") {
		if state == "" {
			state = c.deriveKey(ctx, ws)
		}
		if isInit {
			c.report.State, err = c.guard.RunWith(ctx, state, c.nextCmd, start)
		} else {
			c.report.State, err = c.guard.Run(ctx, state, c.nextCmd)
		}
		c.report.Result, c.report.StateKey = c.report.State.Result, state
		if !c.leavesOut(ctx, err) {
			return err
		}
	}
	c.report.Result, err = start(ctx, c.nextCmd)
	return err
}

// nextCmd is the newCmd of every layer.
func (c *call) nextCmd() *exec.Cmd {
	cmd := c.unused
	if c.unused = nil; cmd == nil {
		cmd = c.newCmd()
	}
	if cmd != nil && c.slot != nil {
		c.restores = append(c.restores, alive.Pass(cmd, c.slot))
	}
	c.made = append(c.made, cmd)
	return cmd
}

func (c *call) deriveKey(ctx context.Context, ws statelock.Workspace) string {
	key, err := ws.StateKey()
	if err != nil {
		c.opts.Logger.WarnContext(ctx, "which state this command uses is not known, so no lock of it will be released", "cause", err)
		return ws.UnknownStateKey()
	}
	return key
}

// leavesOut reports whether err is a layer's own trouble, and notes it. What the tool
// has done, and what a layer refuses in order to prevent a loss, is the call's result.
func (c *call) leavesOut(ctx context.Context, err error) bool {
	started := slices.ContainsFunc(c.made, func(cmd *exec.Cmd) bool { return cmd != nil && cmd.Process != nil })
	refused := errors.As(err, new(*statelock.Error)) || errors.As(err, new(*cachedir.Error)) ||
		errors.Is(err, ErrUnfinished) || c.opts.Cache.MustExist && errors.Is(err, fs.ErrNotExist)
	stopped := ctx.Err() != nil || errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded)
	if err == nil || started || refused || stopped {
		return false
	}
	c.missing = append(c.missing, err)
	return true
}

func (c *call) startInit(ctx context.Context, newCmd func() *exec.Cmd) (execx.Result, error) {
	c.warnOfMissing(ctx)
	latest, result, err := c.cache.InitWithResult(ctx, newCmd)
	if c.report.Init = combine(c.report.Init, latest); c.leavesOut(ctx, err) {
		return c.startBare(ctx, newCmd)
	}
	return result, err
}

func (c *call) startBare(ctx context.Context, newCmd func() *exec.Cmd) (execx.Result, error) {
	opts := c.opts.layerExec(execx.Options{})
	onStart := opts.OnStart
	opts.OnStart = func(pid int) {
		// Not before: if the tool cannot start, that is what the layers have met too.
		if c.warnOfMissing(ctx); onStart != nil {
			onStart(pid)
		}
	}
	return c.runMarked(ctx, newCmd(), opts)
}

func (c *call) warnOfMissing(ctx context.Context) {
	if len(c.missing) > 0 {
		c.opts.Logger.WarnContext(ctx, "running without full protection", "cause", c.missing[0])
		c.report.Unprotected, c.missing = true, nil
	}
}
