package statelock

import (
	"cmp"
	"context"
	"errors"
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
}

// possibleBlocks returns the IDs of all unsaved states and killed applies, of whichever state. It is cheap, where
// a check may start the tool.
func (c *call) possibleBlocks(ctx context.Context) (ids []string) {
	_ = c.state.Rescue(ctx) // the holder's runner may have died; the checks report what cannot be read
	pending, _ := c.allUnsaved()
	for _, unsaved := range pending {
		ids = append(ids, unsaved.ID)
	}
	killed, _ := c.journal.KilledApplies()
	for _, apply := range killed {
		ids = append(ids, apply.ID)
	}
	return ids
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
