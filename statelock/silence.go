package statelock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/procsafe/procsafe/internal/cmdutil"

	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/statelock/internal/backend"
	"github.com/procsafe/procsafe/statelock/internal/journal"
	"github.com/procsafe/procsafe/statelock/internal/shared"
)

// This file is what the Store proves about the holder of a lock. No file lock reaches another machine, and a
// runner that is silent may only be cut off or frozen. So there is a bargain. A plan under Auto promises to be
// dead before it has been silent for Silence (shared.Presence), and others then take its silence for its end.
//
// A frozen plan breaks that promise, and wakes without its lock. That is harmless only if it cannot write the
// state, and if its own unlock cannot free the next holder's. Nothing else is ever released for its silence.

const (
	defaultSilence = time.Minute
	minSilence     = 10 * time.Millisecond // less is a number without its unit
)

// mayBeBound reports a plan that can be killed at once, and does not write the state by its own settings.
func (a *attempt) mayBeBound() bool {
	_, hopeless := hopelessBackends[a.target.Type]
	isLockingPlan := a.record.Command == "plan" && !a.record.NoLock && !hopeless
	canBeKilled := a.first != nil && a.start == nil && (hasWatchdog(a.exec) || canDieWithRunner)
	return a.call.opts.Policy.ForceUnlock == Auto && isLockingPlan && canBeKilled && !backend.MayMigrateEncryption(a.inv)
}

func hasWatchdog(opts execx.Options) bool { return opts.Watchdog || opts.WatchdogProgram != "" }

// bind makes sure that the plan ends in time, also if its runner dies and renews nothing. It returns
// the function that kills it: with SIGKILL, since an interrupted plan can write the state.
func (a *attempt) bind() (kill func()) {
	if grace := a.call.opts.Silence / 5; !hasWatchdog(a.exec) {
		a.first.SysProcAttr = dyingWithRunner(cloneAttr(a.first.SysProcAttr))
	} else if a.exec.Grace == execx.NoEscalation || a.exec.Grace > grace {
		a.exec.Grace = grace // the most that the watchdog may give it, once its runner has died
	}
	allowed, cancel := cmdutil.UntilClosed(a.signs.running, a.exec.Kill)
	a.exec.Kill = allowed.Done()
	return func() {
		a.isOverdue.Store(true)
		cancel()
	}
}

// brokenPromise returns the error of a plan that was killed for want of the store, or nil.
func (a *attempt) brokenPromise() error {
	if !a.isOverdue.Load() || a.end.byItself() {
		return nil
	}
	return &Error{Err: a.end.err, why: because("the plan was killed, since it could not renew its record in the store, " +
		"and another runner may release its lock; run it again")}
}

// noticeWait says once that the call is watching a run.
func (c *call) noticeWait(ctx context.Context, isUndecided func(shared.Sighting) bool) func(shared.Sighting) bool {
	var said sync.Once
	return func(run shared.Sighting) bool {
		if !isUndecided(run) {
			return false
		}
		said.Do(func() {
			message := "waiting to see whether another runner's " + cmp.Or(run.Command, "command") + " still runs"
			c.opts.Logger.InfoContext(ctx, message, "holder", cmp.Or(run.Who...))
		})
		return true
	}
}

// gatherShared adds the runs of other runners that may hold the lock. It watches them for as long as the
// answer can change the decision.
func (r recovery) gatherShared(ctx context.Context, f *facts) {
	c, policy := r.call, r.call.opts.Policy
	mayHold := func(run shared.Sighting) bool {
		isKnownHere := slices.ContainsFunc(f.runs, func(own journal.Run) bool { return own.ID == run.ID })
		return !isKnownHere && run.ID != r.attempt.record.ID && mayHaveTaken(run.Run, f.lock, f.target)
	}
	isAuto := policy.ForceUnlock == Auto
	wakingIsAccepted := policy.AllowRacy || slices.Contains(atomicBackends, f.backend.Type)
	silenceCounts := isAuto && wakingIsAccepted && f.lock.Operation == planOperation && f.signOfLife() == ""
	needsNoProof := policy.ForceUnlock == Yes || isAuto && (policy.SoleUser || c.opts.Liveness != nil)
	isUndecided := func(run shared.Sighting) bool {
		switch {
		case !mayHold(run) || !run.Live() || run.ShowsLife():
			return false
		case run.Bound && silenceCounts && c.waiter == nil: // a run that waits for the lock keeps its own watch
			return !run.IsSilent()
		}
		return needsNoProof && !run.SeemsGone()
	}

	var runs []shared.Sighting
	err := c.store.look(ctx)
	if err == nil {
		runs, err = c.store.Watch(ctx, r.attempt.scope(), c.noticeWait(ctx, isUndecided))
	}
	if err != nil {
		c.store.tolerate(ctx, err)
		f.unreadable = errors.Join(f.unreadable, storeError(err))
	}
	wasQuietBefore := c.store.quietUnder == r.lock.ID
	for _, run := range runs {
		if !mayHold(run) {
			continue
		}
		f.runs = append(f.runs, r.weighSilence(ctx, run, silenceCounts))
		if !run.Live() || run.SeemsGone() {
			f.storeIsNewer, c.store.quietUnder = !wasQuietBefore, r.lock.ID
		}
	}
}

// mayHaveTaken compares a lock only with the record of its own holder, whose clock is the same.
func mayHaveTaken(run journal.Run, lock Info, target backend.Target) bool {
	isWrapper := run.Command == "" // whose directory says nothing about its state
	switch {
	case run.NoLock, !isWrapper && !backend.MaySame(run.Facts.Target, target):
		return false
	case lock.Who == "" || lock.Created.IsZero():
		return !run.Facts.Held.IsZero()
	}
	return slices.Contains(run.Who, lock.Who) && mayPrecede(run.Started, lock) && mayLockFor(run, lock.Operation)
}

// weighSilence returns the run as judge.go is to see it: live, proven dead, or with a doubt.
func (r recovery) weighSilence(ctx context.Context, seen shared.Sighting, silenceCounts bool) journal.Run {
	run := seen.Run
	switch {
	case seen.ShowsLife():
		return run
	case !run.Live() && (run.Inherited || run.Outcome == journal.Complete): // its own runner has seen it end
		return run
	}
	run.PresumeEnd()
	switch {
	case run.Command == "plan" && run.Facts.Held.IsZero():
		run.Doubt = "it was not seen to get the lock"
	case run.Command == "plan" && !seen.Bound:
		run.Doubt = "it made no promise to end if it was cut off"
	case !seen.Bound:
		run.Doubt = "it can write the state, so its silence proves nothing"
	case r.call.opts.Policy.ForceUnlock != Auto:
		run.Doubt = "only an automatic release times its silence"
	case !silenceCounts:
		run.Doubt = "if it is only frozen, it can wake and free the next holder's lock, unless racy releases are allowed"
	case !seen.IsSilent():
		run.Doubt = "it has not been seen silent for " + seen.Silence.String()
	case !r.hasSettledState(ctx):
		run.Doubt = "the state is new, or cannot be read from here, and an interrupted plan writes a new one"
	default:
		run.Outcome, run.Inherited = journal.Interrupted, true
		return run
	}
	run.Doubt = fmt.Sprintf("another runner last renewed its %s at %s, and %s",
		cmp.Or(run.Command, "command"), seen.Seen.UTC().Format(time.RFC3339), run.Doubt)
	return run
}

// hasSettledState reports a state that a plan does not save. Its holder has kept it from changing.
func (r recovery) hasSettledState(ctx context.Context) bool {
	store := r.call.store
	if store.settledUnder != r.lock.ID { // asked once, so that the release follows the last look at the lock closely
		state := r.call.own.readState(ctx, r.attempt.site)
		if state != nil && state.Lineage != "" && state.Serial > 0 {
			store.settledUnder = r.lock.ID
		}
	}
	return store.settledUnder == r.lock.ID
}

// claim keeps a lock whose automatic release another runner has taken on.
func (r recovery) claim(ctx context.Context, j judgement, canRestart bool) judgement {
	c := r.call
	if c.store == nil || !j.unlock || c.opts.Policy.ForceUnlock != Auto {
		return j
	}
	switch alone, err := c.store.Claim(ctx, r.lock.ID, self()); {
	case err != nil:
		c.store.tolerate(ctx, err)
		j.unlock = false
		j.why = because(fmt.Sprintf("the release could not be claimed in the store: %v; run again once it can", err))
	case !alone:
		j.unlock, j.lookAgain = false, canRestart
		j.why = because("another runner has begun to release it, and a lock gets one automatic release")
	}
	return j
}

// unclaim leaves to another runner a release that this one has not begun.
func (s *sharing) unclaim(ctx context.Context) {
	if s != nil {
		s.tolerate(ctx, s.Unclaim(context.WithoutCancel(ctx)))
	}
}
