package statelock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/procsafe/procsafe/statelock/internal/backend"
	"github.com/procsafe/procsafe/statelock/internal/journal"
)

const (
	// maxLooks bounds the starts of a command whose lock keeps changing hands.
	maxLooks = 4

	// dyingTime is how long a run's slot may stay held after its end: while
	// its last processes exit, or another goroutine forks.
	dyingTime = 250 * time.Millisecond

	livenessTimeout = 30 * time.Second
)

// A recovery handles one failure to acquire the state lock. It holds the
// ledger, so recoveries of a state exclude each other and the start of runs.
type recovery struct {
	*call
	*attempt
	ledger *journal.Ledger
	lock   Info
	// seenBefore means that the previous attempt of this call met the same lock.
	seenBefore bool
}

func (c *call) recover(ctx context.Context, a *attempt) (again bool, err error) {
	r := recovery{call: c, attempt: a, lock: Info(a.found.Lock)}
	r.seenBefore = c.looks > 1 && r.lock.ID == c.report.Lock.ID
	if !c.report.Unlocked {
		c.report.Lock, c.report.Decision = r.lock, Decision{}
	}
	if r.ledger, err = c.state.Lock(ctx, true); err != nil {
		c.finish(ctx, a, false)
		return false, r.locked("the journal cannot be used: "+err.Error(), err)
	}
	defer r.ledger.Close()
	a.recordEnd(r.ledger, false)
	r.ledger.Sweep(ctx, cmp.Or(latest(r.lock), time.Now()), dyingTime)
	rescueErr := r.ledger.Rescue(ctx, "")
	if err := r.ledger.Save(); err != nil {
		return false, r.locked("the journal cannot be written: "+err.Error(), err)
	}
	if err := c.checkUnsaved(ctx, rescueErr, a.err); err != nil {
		return false, err
	}
	return r.judgeAndAct(ctx)
}

func (r recovery) judgeAndAct(ctx context.Context) (again bool, err error) {
	found, livenessErr := r.gather(ctx)
	if found.Holder == Alive {
		r.disown()
	}
	decision, lookAgain := r.decide(found, livenessErr)
	auditErr := r.audit(ctx, journal.Decided, found, decision)
	if auditErr != nil {
		decision = Decision{Reason: fmt.Sprintf("nothing is released until the audit log can be written (%v); the decision was: %s", auditErr, decision.Reason)}
	}
	if !r.report.Unlocked {
		r.report.Decision = decision
	}
	switch {
	case decision.Unlock:
		err := r.releaseLock(ctx, found, decision)
		return err == nil, err
	case lookAgain && auditErr == nil:
		r.log(ctx, "looking at the state lock again", decision)
		return true, nil
	}
	r.log(ctx, "kept the state lock", decision)
	return false, r.locked(decision.Reason, errors.Join(auditErr, livenessErr, ctx.Err()))
}

// gather asks the journal and the process table, and then Options.Liveness.
func (r recovery) gather(ctx context.Context) (finding, error) {
	where := backend.Of(r.inv)
	s := scene{lock: r.lock, place: where.Place, runs: slices.Clone(r.ledger.Runs)}
	// This attempt's own tool has exited. It can be the holder only of a lock
	// that it was the first to meet.
	s.runs = slices.DeleteFunc(s.runs, func(run journal.Run) bool {
		return run.ID == r.record.ID && (r.seenBefore || r.lock.ID == "")
	})
	if mayBeLocal(r.lock, hostname()) {
		s.users, s.canSee = backend.Users(r.inv, r.tool)
	}
	found := s.weigh()
	found.Backend = cmp.Or(where.Type, r.found.Backend)
	if r.opts.Liveness == nil || found.Holder == Alive || r.opts.Policy.ForceUnlock == No || r.lock.ID == "" {
		return found, nil
	}
	ctx, cancel := context.WithTimeout(ctx, livenessTimeout)
	defer cancel()
	verdict, err := r.opts.Liveness(ctx, r.lock)
	if err != nil && verdict != Alive {
		found.source += "; Liveness failed"
		return found, err
	}
	if found.source += "; Liveness says " + verdict.String(); verdict != Unknown {
		found.Holder = verdict
	}
	return found, nil
}

// disown stops this attempt's record from vouching for the state, should the
// lock be someone else's who is killed later.
func (r recovery) disown() {
	for i, run := range r.ledger.Runs {
		if run.ID == r.record.ID && run.Outcome == journal.Complete {
			r.ledger.Runs[i].Outcome = journal.Interrupted
			_ = r.ledger.Save() // it was saved a moment ago, and nothing is released
		}
	}
}

// decide adds to the policy what only a Guard knows.
func (r recovery) decide(found finding, livenessErr error) (decision Decision, lookAgain bool) {
	policy := r.opts.Policy
	decision = policy.Decide(atWorst(r.lock), found.Evidence)
	explain := func(reason string) Decision { return Decision{Reason: reason + " (" + found.source + ")"} }
	outdated := r.ledger.Release != r.release || (decision.Unlock && r.mayHaveChangedHands())
	switch {
	case r.report.Unlocked && decision.Unlock:
		return explain("this call has already released a lock; run again to release another"), false
	case r.report.Unlocked || policy.ForceUnlock == No || found.Holder == Alive:
	case outdated && r.looks < maxLooks:
		return explain("the lock may have changed hands since the tool saw it, so the tool runs again"), true
	case outdated && decision.Unlock:
		return explain("the lock keeps changing hands; run again when the state is quiet"), false
	case decision.Unlock && livenessErr != nil && policy.ForceUnlock == Auto:
		return explain(fmt.Sprintf("the holder could not be checked: %v; run again once Liveness works", livenessErr)), false
	case decision.Unlock && r.unlockObstacle() != "":
		return explain(r.unlockObstacle()), false
	}
	return Decision{Unlock: decision.Unlock, Reason: explain(decision.Reason).Reason}, false
}

// atWorst takes a lock that names no operation for an apply's.
func atWorst(lock Info) Info {
	lock.Operation = cmp.Or(lock.Operation, applyOperation)
	return lock
}

// mayHaveChangedHands reports whether the holder may have been running when the
// tool saw its lock. It can then have released the lock and ended since, and on
// a racy backend a force-unlock would hit the next holder. A lock is known to be
// stuck only if it was seen after its holder had ended.
func (r recovery) mayHaveChangedHands() bool {
	if r.lock.Created.IsZero() || r.lock.Created.After(time.Now()) {
		return false // any live run counts as the holder of such a lock
	}
	if !r.busySince.IsZero() && mayPrecede(r.busySince, r.lock) {
		return true
	}
	// The lock that Yes names is older than this call.
	return r.opts.Policy.ForceUnlock == Auto && !r.seenBefore && mayPrecede(r.record.Started, r.lock)
}

func (r recovery) audit(ctx context.Context, event journal.Event, found finding, decision Decision) error {
	// A decision is recorded even if the caller has given up meanwhile.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), livenessTimeout)
	defer cancel()
	lock, policy := r.lock, r.opts.Policy
	return r.journal.Audit(ctx, journal.Entry{
		Event: event, By: self(), State: r.key, Unlock: decision.Unlock, Reason: decision.Reason,
		Lock: journal.Lock{
			ID: lock.ID, Path: lock.Path, Operation: lock.Operation, Who: lock.Who, Version: lock.Version, Created: lock.Created,
		},
		Policy: journal.Policy{
			ForceUnlock: policy.ForceUnlock.String(), LockIdentifier: policy.LockIdentifier,
			SoleUser: policy.SoleUser, AfterApply: policy.AfterApply, AllowRacy: policy.AllowRacy,
		},
		Evidence: journal.Evidence{
			Backend: found.Backend, Holder: found.Holder.String(), StateComplete: found.StateComplete, Source: found.source,
		},
	})
}

func (r recovery) log(ctx context.Context, message string, decision Decision) {
	r.opts.Logger.InfoContext(ctx, message, "state", r.key, "id", clip(r.lock.ID), "who", clip(r.lock.Who), "reason", decision.Reason)
}

func (r recovery) locked(reason string, cause error) *Error {
	if r.lock.ID != "" {
		reason = fmt.Sprintf("lock %q of %q: %s", clip(r.lock.ID), cmp.Or(clip(r.lock.Who), "an unnamed holder"), reason)
	}
	return &Error{Lock: r.lock, Err: errors.Join(r.err, cause), kind: ErrLocked, reason: reason}
}

// clip bounds a field that the holder of a lock chose.
func clip(text string) string { return fmt.Sprintf("%.100s", text) }
