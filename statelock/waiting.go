package statelock

import (
	"context"
	"slices"
	"time"
)

// mayShortenWait reports whether the tool may wait for a lock that this call could release.
func (c *call) mayShortenWait(a *attempt) bool {
	patience, _ := time.ParseDuration(a.inv.Value("lock-timeout")) // the tool reports a bad one
	_, hopeless := hopelessBackends[a.target.Type]
	if patience <= lookInterval || hopeless || a.tool == "" || a.isProbe || c.opts.Policy.ForceUnlock == No || c.released != nil {
		return false
	}
	leads, _ := a.leadsToOwnBackend()
	return leads && a.inv.Bool("lock", true)
}

// shortenWait releases a dead lock while the tool waits for it. The tool names the holder only once it
// gives up, so a probe looks in its place. The release has all the usual checks, and the tool gets
// the lock at its next try.
func (c *call) shortenWait(ctx context.Context, ended <-chan struct{}, waiter *attempt) {
	policy := c.opts.Policy
	needsNoJournal := policy.ForceUnlock == Yes || policy.SoleUser || c.opts.Liveness != nil
	var dead []string
	var probed time.Time
	for c.released == nil {
		select {
		case <-ended:
			return
		case <-time.After(lookInterval):
		}
		if waiter.signs.held.Load() {
			return
		}
		before := dead
		dead = c.state.DeadHolders()
		isDue := time.Since(probed) > probeInterval && (needsNoJournal || len(dead) > 0)
		if isDue || len(dead) > 0 && !slices.Equal(dead, before) {
			c.lookFor(ctx, waiter)
			probed = time.Now()
		}
	}
}

// lookFor reports no refusal: the tool's own comes when its time is up.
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
