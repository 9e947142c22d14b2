package statelock

import (
	"context"
	"errors"
	"maps"
	"os"
	"slices"
	"time"
)

// mayWait reports whether the tool may wait for the state lock.
func (a *attempt) mayWait() bool {
	patience, _ := time.ParseDuration(a.inv.Value("lock-timeout")) // the tool reports a bad one
	return patience > 0 && !a.isProbe && a.inv.Bool("lock", true)
}

// attendWait runs beside a tool that may wait for the lock, until it has got that. Meanwhile the holder can
// fail to save or be killed, and the tool must then not go on. If the lock is dead, it is released, and the tool
// gets it at its next try.
func (c *call) attendWait(ctx context.Context, ended <-chan struct{}, waiter *attempt, stopTool func()) {
	mayRelease, known := c.mayReleaseFor(waiter), waiter.blocks
	policy := c.opts.Policy
	needsNoJournal := policy.ForceUnlock == Yes || policy.SoleUser || c.opts.Liveness != nil
	var dead []string
	probed, asked := time.Time{}, time.Now()
	for held := false; !held; {
		select {
		case <-ended:
			return
		case <-waiter.signs.got:
			held = true
		case <-time.After(blockInterval):
		}
		before, mayLook := dead, mayRelease && !held && c.released == nil && time.Since(asked) > lookInterval
		if mayLook { // first, so that the blocks below cover every holder that is known to be dead
			dead, asked = c.state.DeadHolders(), time.Now()
		}
		if now := c.possibleBlocks(ctx); !slices.Equal(now, known) {
			known = now
			if waiter.overtaken = c.findBlock(ctx, waiter); waiter.overtaken != nil {
				waiter.interrupt(ended, stopTool)
				return
			}
		}
		isDue := time.Since(probed) > probeInterval && (needsNoJournal || len(dead) > 0)
		if mayLook && (isDue || len(dead) > 0 && !slices.Equal(dead, before)) {
			c.lookFor(ctx, waiter)
			probed = time.Now()
		}
	}
	c.rebase(ctx, waiter)
}

// findBlock passes over a journal that cannot be read, which is no reason to stop a run.
func (c *call) findBlock(ctx context.Context, waiter *attempt) error {
	err := c.checkUnsaved(ctx, waiter, nil, nil)
	if err == nil {
		err = c.checkKilled(ctx, waiter)
	}
	if !errors.As(err, new(*Error)) {
		return nil
	}
	return err
}

// interrupt signals the tool at once, since a stop first waits to learn of other signals. That follows only for a
// tool that did not react, such as one behind a shim.
func (a *attempt) interrupt(ended <-chan struct{}, stopTool func()) {
	if tool := a.process.Load(); tool != nil && tool.Signal(os.Interrupt) == nil {
		select {
		case <-ended:
		case <-time.After(ownGrace):
		}
	}
	stopTool()
}

// possibleBlocks returns the IDs of the unsaved states and killed applies, of whichever state. It is cheap, where
// a check may start the tool.
func (c *call) possibleBlocks(ctx context.Context) []string {
	_ = c.state.Rescue(ctx) // the holder's runner may have died; the checks report a failure
	return slices.Sorted(maps.Keys(c.allOrigins()))
}

// rebase reads the state again once an apply has got the lock, since whoever it waited for has written that.
func (c *call) rebase(ctx context.Context, waiter *attempt) {
	hasWaited := time.Since(waiter.record.Started) > lookInterval
	if waiter.changesResources() && hasWaited && !waiter.backend.UsesPlan() {
		waiter.signs.rebase(c.readState(ctx, waiter.site))
	}
}

func (c *call) mayReleaseFor(waiter *attempt) bool {
	if _, hopeless := hopelessBackends[waiter.target.Type]; hopeless || waiter.tool == "" || c.opts.Policy.ForceUnlock == No {
		return false
	}
	leads, _ := waiter.leadsToOwnBackend()
	return leads
}

// lookFor probes the lock, since the tool names the holder only once it gives up. It reports no refusal:
// the tool's own comes when its time is up.
func (c *call) lookFor(ctx context.Context, waiter *attempt) {
	at, cleanUp, err := c.withPlanVariables(waiter.site)
	defer cleanUp()
	look := &call{opts: c.opts, journal: c.journal, key: c.key, state: c.state, resolving: c.resolving, waiter: waiter}
	for again := err == nil; again && look.released == nil; {
		probe, _ := look.probe(ctx, at)
		if again = probe.metLock; again {
			again, _ = look.recover(ctx, probe)
		}
	}
	if c.released = look.released; c.released != nil {
		c.report.Lock, c.report.Decision = look.report.Lock, look.report.Decision
		c.report.Unlocked, c.report.StateMayBeIncomplete = look.report.Unlocked, look.report.StateMayBeIncomplete
	}
}
