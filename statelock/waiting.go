package statelock

import (
	"cmp"
	"context"
	"errors"
	"maps"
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
	var probed time.Time
	for held := false; !held; {
		select {
		case <-ended:
			return
		case <-waiter.signs.got:
			held = true
		case <-time.After(lookInterval):
		}
		before := dead
		dead = c.state.DeadHolders()
		if now := c.possibleBlocks(ctx); !slices.Equal(now, known) {
			known = now
			if err := cmp.Or(c.checkUnsaved(ctx, waiter, nil, nil), c.checkKilled(ctx, waiter)); errors.As(err, new(*Error)) {
				waiter.overtaken = err
				stopTool()
				return
			}
		}
		isDue := time.Since(probed) > probeInterval && (needsNoJournal || len(dead) > 0)
		if mayRelease && !held && c.released == nil && (isDue || len(dead) > 0 && !slices.Equal(dead, before)) {
			c.lookFor(ctx, waiter)
			probed = time.Now()
		}
	}
	c.rebase(ctx, waiter)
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
		waiter.signs.rebase(c.readRevision(ctx, waiter.site))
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
