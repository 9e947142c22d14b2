package statelock

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/procsafe/procsafe/statelock/internal/pace"
	"github.com/procsafe/procsafe/statelock/internal/shared"
)

// A waiter runs beside a tool that may wait for the lock, until it has got that. Meanwhile the holder can
// fail to save or be killed, and the tool must then not go on. If the lock is dead, it is released, and the
// tool gets it at its next try.
type waiter struct {
	*attempt
	ended    <-chan struct{}
	stopTool func()

	dead   []string  // the runs that had got the lock and have no process left
	probed time.Time // when it last looked at the lock itself
}

// mayWait reports whether the tool may wait for the state lock.
func (a *attempt) mayWait() bool {
	patience, _ := time.ParseDuration(a.inv.Value("lock-timeout")) // the tool reports a bad one
	return patience > 0 && a.purpose != lockProbe && a.inv.Bool("lock", true) && !a.backend.HasNoLock()
}

func (w *waiter) attend(ctx context.Context) {
	mayRelease, known, asked := w.mayRelease(), w.blocks, time.Now()
	silent := pace.NewSignal()
	stopWatching := beside(ctx, func(ctx context.Context) { w.watchStore(ctx, silent) })
	defer stopWatching()
	for held := false; !held; {
		isDue := false
		select {
		case <-w.ended:
			return
		case <-w.signs.got:
			stopWatching()
			if store := w.call.store; store != nil && !store.hangs.Load() {
				w.hearAgain(ctx, w.heldTheLock) // whoever had the lock before is over now
			}
			held = true
		case <-silent:
			isDue = mayRelease && w.call.released == nil
		case <-time.After(blockInterval):
		}
		// First, so that the blocks below cover every holder that is known to be dead.
		if mayRelease && !held && w.call.released == nil && time.Since(asked) > lookInterval {
			isDue, asked = w.probeIsDue() || isDue, time.Now()
		}
		if now := w.call.possibleBlocks(ctx); !slices.Equal(now, known) {
			known = now
			if w.overtaken = w.findBlock(ctx); w.overtaken != nil {
				w.interrupt()
				return
			}
		}
		if isDue {
			w.probe(ctx)
		}
	}
	// Whoever an apply has waited for has written the state, so what it read before is not its base.
	if time.Since(w.record.Started) > lookInterval && w.changesResources() && !w.backend.UsesPlan() {
		w.signs.rebase(w.call.own.readState(ctx, w.site))
	}
}

// possibleBlocks returns the IDs of the unsaved states and killed applies, of whichever state. It is cheap,
// where a check may start the tool.
func (c *call) possibleBlocks(ctx context.Context) (ids []string) {
	_ = c.state.Rescue(ctx) // the holder's runner may have died; the checks report a failure
	for _, leftover := range c.state.Leftovers() {
		ids = append(ids, leftover.ID)
	}
	slices.Sort(ids)
	return ids
}

// findBlock passes over a journal that cannot be read, which is no reason to stop a run.
func (w *waiter) findBlock(ctx context.Context) error {
	err := w.call.checkUnsaved(ctx, w.attempt, nil, nil)
	if err == nil {
		err = w.killed.check(ctx)
	}
	if !errors.As(err, new(*Error)) {
		return nil
	}
	return err
}

// interrupt signals the tool at once, since a stop first waits to learn of other signals. That follows only
// for a tool that did not react, such as one behind a shim.
func (w *waiter) interrupt() {
	if tool := w.process.Load(); tool != nil && tool.Signal(os.Interrupt) == nil {
		select {
		case <-w.ended:
		case <-time.After(ownGrace):
		}
	}
	w.stopTool()
}

func (w *waiter) mayRelease() bool {
	_, hopeless := hopelessBackends[w.target.Type]
	if hopeless || w.tool == "" || w.call.opts.Policy.ForceUnlock == No {
		return false
	}
	leads, _ := w.leadsToOwnBackend()
	return leads
}

// probeIsDue asks the journal, which is cheap, whether a look at the lock could lead to its release.
func (w *waiter) probeIsDue() bool {
	before, opts := w.dead, w.call.opts
	if w.dead = w.call.state.DeadHolders(); len(w.dead) > 0 && !slices.Equal(w.dead, before) {
		return true
	}
	needsNoJournal := opts.Policy.ForceUnlock == Yes || opts.Policy.SoleUser || opts.Liveness != nil
	return time.Since(w.probed) > probeInterval && (needsNoJournal || len(w.dead) > 0)
}

// probe looks at the lock, since the tool names the holder only once it gives up. It reports no refusal:
// the tool's own comes when its time is up.
func (w *waiter) probe(ctx context.Context) {
	c := w.call
	at, cleanUp, err := c.own.withPlanVariables(w.site)
	defer cleanUp()
	look := &call{
		opts: c.opts, journal: c.journal, key: c.key, state: c.state, own: c.own, store: c.store,
		resolving: c.resolving, waiter: w.attempt,
	}
	for again := err == nil; again && look.released == nil; {
		probe, _ := look.probe(ctx, at)
		if again = probe.metLock; again {
			again, _ = probe.recover(ctx)
		}
	}
	if w.probed, c.released = time.Now(), look.released; c.released != nil {
		c.report.Lock, c.report.Decision = look.report.Lock, look.report.Decision
		c.report.Unlocked, c.report.StateMayBeIncomplete = look.report.Unlocked, look.report.StateMayBeIncomplete
	}
}

// watchStore runs beside a tool that waits for the lock. It brings what the holder leaves, and reports on
// silent when the holder may have died.
func (w *waiter) watchStore(ctx context.Context, silent pace.Signal) {
	reported := map[string]bool{}
	for w.call.store != nil && pace.Sleep(ctx, shared.PollInterval(w.call.opts.Silence)) {
		for _, run := range w.hearAgain(ctx, shared.Sighting.IsSilent) {
			isOver := !run.Live() || run.Bound && run.IsSilent()
			if isOver && w.heldTheLock(run) && !reported[run.ID] {
				reported[run.ID] = true
				silent.Send()
			}
		}
	}
}

// hearAgain brings what has been left since the attempt began.
func (w *waiter) hearAgain(ctx context.Context, isOver func(shared.Sighting) bool) []shared.Sighting {
	store := w.call.store
	if err := store.look(ctx); err != nil {
		store.tolerate(ctx, err)
		return nil
	}
	runs, err := store.Runs(ctx, w.scope())
	store.tolerate(ctx, cmp.Or(err, w.declareKilled(ctx, runs, isOver)))
	return runs
}

// beside starts a task. stop ends the task's context and waits for it, and may be called again.
func beside(ctx context.Context, task func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { task(ctx) })
	return func() {
		cancel()
		running.Wait()
	}
}
