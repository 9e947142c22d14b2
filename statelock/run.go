package statelock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os/exec"
	"sync"

	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/internal/cmdutil"
	"github.com/procsafe/procsafe/internal/spans"
	"github.com/procsafe/procsafe/statelock/internal/statefile"
)

// Run journals the command that newCmd returns and runs it with [execx.Run],
// under a lock that its whole tree inherits. Use it for init too. state is any
// text that names the Terraform state, the same for all who use it.
//
// If the command fails to acquire the state lock, Run decides and audits. If the
// policy allows, it releases that lock, at most once per call, and runs a new
// command from newCmd. Only if the lock may have changed hands during this very
// call, or has just been freed, does Run first start the command again to look. A
// command that got the lock is never repeated, nor one that names a pipe as an input.
// While a command waits out its -lock-timeout, Run looks at the lock beside it, and releases
// a dead one without that wait.
//
// Before an apply with no saved plan, Run reads the state with "state pull", for [Guard.Push].
// An unsaved state refuses the commands that would build on what the backend has, such as plan
// and apply, and never init. A "state push" of it is checked as by Push, unless it has -force,
// and lifts that block. A force-unlock is run as it is, and audited.
//
// Run journals each resource of an apply, from its output. If that apply is killed, the next gives
// [ErrUnsavedResources] unless the state has what it created, or the configuration imports it.
//
// With Options.Store, all this holds across runners that share nothing else.
//
// A lock that stays and those refusals give an [*Error]. Any other failure of
// the command is returned as execx gives it, such as the *exec.ExitError of
// -detailed-exitcode, or of a backend that refuses the credentials.
// If the journal cannot be written, nothing is started.
//
// The tool's output passes through a pipe, or on Linux a pseudo-terminal. A command that waits for
// the lock is interrupted if the holder is killed or fails to save meanwhile; if it gets the lock
// in that very instant, it can have begun. A push from a pipe other than stdin is not checked.
func (g *Guard) Run(ctx context.Context, state string, newCmd func() *exec.Cmd) (Report, error) {
	if newCmd == nil {
		return Report{Result: notStarted}, errors.New("statelock: newCmd is nil")
	}
	return g.guard(ctx, state, job{newCmd: newCmd})
}

// RunWith is [Guard.Run] with start in place of [execx.Run], as for an init that
// goes through package cachedir. start gets each Cmd from the function that it is
// given, runs one at a time, and returns the result of the last. Unlike with
// [Guard.RunFunc], the tool inherits the run's lock.
func (g *Guard) RunWith(ctx context.Context, state string, newCmd func() *exec.Cmd,
	start func(ctx context.Context, newCmd func() *exec.Cmd) (execx.Result, error),
) (Report, error) {
	if newCmd == nil || start == nil {
		return Report{Result: notStarted}, errors.New("statelock: newCmd is nil, or start is")
	}
	return g.guard(ctx, state, job{newCmd: newCmd, start: start})
}

// RunFunc is [Guard.Run] for a caller that has no *exec.Cmd, as with
// terraform-exec. run starts the tool once and returns when it has ended, with
// an error whose text has the tool's output. terraform-exec leaves that out for PlanJSON and
// its like, so add what they wrote. Of Options.Exec, only Timeout and
// Kill apply to run, through its context. Releasing needs Options.Tool or
// Options.Unlock.
//
// The tool inherits no lock, so the journal proves less: a run whose runner
// died is Unknown, not Gone, and so is an interrupted one except on Linux.
//
// With terraform-exec, set Options.Tool to its ExecPath.
func (g *Guard) RunFunc(ctx context.Context, state string, ws Workspace, run func(context.Context) error) (Report, error) {
	switch {
	case run == nil:
		return Report{Result: notStarted}, errors.New("statelock: run is nil")
	case g.opts.Policy.ForceUnlock != No && g.opts.Tool == "" && g.opts.Unlock == nil:
		return Report{Result: notStarted}, errors.New("statelock: RunFunc cannot release a lock without Options.Tool or Options.Unlock")
	}
	return g.guard(ctx, state, job{ws: ws, function: run})
}

func (g *Guard) guard(ctx context.Context, key string, what job) (Report, error) {
	c, err := g.newCall(ctx, key)
	if err != nil {
		return Report{Result: notStarted}, err
	}
	ctx, span := spans.Start(ctx, "state.run", slog.String("state", c.key))
	err = c.run(ctx, what)
	c.endSpan(span, err)
	return c.report, err
}

// run starts the command until it has got past the state lock, or that is kept.
func (c *call) run(ctx context.Context, what job) error {
	ctx, cancel := cmdutil.UntilClosed(ctx, c.opts.Exec.Kill)
	defer cancel()
	for foundFreed := false; ; {
		a, err := c.try(ctx, what)
		if !a.metLock {
			return err
		}
		if a.end.found.Freed && !foundFreed {
			c.opts.Logger.InfoContext(ctx, "the state lock was freed just now; starting again", "state", c.key)
			a.finish(ctx)
			foundFreed = true
		} else if again, err := a.recover(ctx); !again {
			return err
		}
		if a.inv.ReadsOnce() && !a.hasOwnStdin {
			return &Error{Lock: c.report.Lock, kind: ErrLocked, why: because(
				"the lock may be free now, but the command has an input that can be read only once; run it again")}
		}
	}
}

// try starts the tool once, and journals that. The attempt is never nil.
func (c *call) try(ctx context.Context, what job) (a *attempt, err error) {
	a = &attempt{call: c}
	if err := ctx.Err(); err != nil {
		return a, c.notStarted(ctx, err)
	}
	_ = c.state.Rescue(ctx) // before prepare, which may clean the directory; begin reports a failure
	if a.launch, err = what.prepare(c.opts.Exec); err != nil {
		return a, err
	}
	defer a.abandon()
	a.tool = cmp.Or(a.tool, c.opts.Tool)
	if err := a.readBackend(); err != nil && !IsUnknownState(c.key) {
		return a, fmt.Errorf("statelock: finding the command's backend: %w", err)
	}
	if a.inv.Subcommand == "force-unlock" {
		return a, a.unlockByHand(ctx)
	}
	a.before = sync.OnceValue(func() *statefile.State { return c.own.readState(ctx, a.site) })
	a.killed = &killedCheck{attempt: a}
	a.hearFromOthers(ctx)
	if a.mayWait() { // before the checks, so that the wait misses no block that arises after them
		a.blocks = c.possibleBlocks(ctx)
	}

	// Nothing starts that would lose an earlier run's work, or that is not on record.
	pushed, err := callersPush{a}.vet(ctx)
	if err == nil {
		err = a.killed.check(ctx)
	}
	if err == nil {
		err = a.begin(ctx)
	}
	if err != nil {
		c.store.send(ctx, a.scope()) // the checks may have found something, or ended it
		return a, c.withoutFallback(err)
	}
	a.announce(ctx)
	defer a.takeLeave(ctx)
	defer func() {
		if !a.metLock {
			a.releaseHold() // for a panic
		}
	}()

	followMigration := a.watchMigration(ctx)
	a.execute(ctx)
	followMigration()
	if err := cmp.Or(a.overtaken, a.brokenPromise(), a.conclude(ctx)); err != nil {
		return a, err
	}

	// A success ends the blocks that it has dealt with.
	if pushed != nil {
		return a, c.lift(ctx, *pushed, `was pushed by "state push"`)
	}
	a.killed.settle(ctx)
	return a, nil
}
