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

// A recovery handles one failure to acquire the state lock.
type recovery struct {
	call    *call
	attempt *attempt // the start of the tool that failed
	lock    Info     // what was in its way

	// ledger is held throughout, so recoveries of a state exclude each other
	// and the start of runs.
	ledger *journal.Ledger
}

// recover brings the journal up to date, gathers the facts, judges them, audits
// the decision and only then acts. It reports whether to start the tool again.
func (c *call) recover(ctx context.Context, a *attempt) (again bool, err error) {
	r := recovery{call: c, attempt: a, lock: Info(a.end.found.Lock)}
	seenBefore := c.starts > 1 && r.lock.ID == c.report.Lock.ID
	if !c.report.Unlocked {
		c.report.Lock, c.report.Decision = r.lock, Decision{}
	}
	if r.ledger, err = c.state.LockForRecovery(ctx); err != nil {
		c.finish(ctx, a, false)
		return false, r.locked("the journal cannot be used: "+err.Error(), err)
	}
	defer r.ledger.Close()
	a.recordEnd(r.ledger, false)
	r.ledger.Sweep(ctx, cmp.Or(latestCreation(r.lock), time.Now()), exitTime)
	rescueErr := r.ledger.Rescue(ctx, "")
	if err := r.ledger.Save(); err != nil {
		return false, r.locked("the journal cannot be written: "+err.Error(), err)
	}
	if err := c.checkUnsaved(ctx, rescueErr, a.end.err); err != nil {
		return false, err
	}

	known := r.gather(ctx, seenBefore)
	j := judge(c.opts.Policy, known)
	if j.evidence.Holder == Alive {
		// The lock is another run's. If that is killed later, this attempt's
		// record fits its lock too, and must not say that the state is complete.
		r.ledger.Interrupt(a.record.ID)
		_ = r.ledger.Save() // it was saved a moment ago, and nothing is released
	}
	auditErr := r.audit(ctx, journal.Decided, j)
	if auditErr != nil {
		j.Unlock, j.lookAgain = false, false
		j.Reason = fmt.Sprintf("nothing is released until the audit log can be written (%v); the decision was: %s", auditErr, j.Reason)
	}
	if !c.report.Unlocked {
		c.report.Decision = j.Decision
	}
	switch {
	case j.Unlock:
		err := r.release(ctx, j)
		return err == nil, err
	case j.lookAgain:
		r.log(ctx, "looking at the state lock again", j)
		return true, nil
	}
	r.log(ctx, "kept the state lock", j)
	return false, r.locked(j.Reason, errors.Join(auditErr, known.livenessErr, ctx.Err()))
}

// gather asks the journal, the process table and Options.Liveness.
func (r recovery) gather(ctx context.Context, seenBefore bool) facts {
	c, a := r.call, r.attempt
	f := facts{
		lock: r.lock, backend: backend.Of(a.launch.inv), now: time.Now(),
		started: a.record.Started, running: a.running, otherRelease: r.ledger.Release != a.lastRelease, seenBefore: seenBefore,
		canRestart: c.starts < maxStarts, hasReleased: c.report.Unlocked, releaseObstacle: r.releaseObstacle(),
	}
	f.backend.Type = cmp.Or(f.backend.Type, a.end.found.Backend)
	// This attempt's own tool has exited. It can be the holder only of a lock
	// that it was the first to meet.
	f.runs = slices.DeleteFunc(slices.Clone(r.ledger.Runs), func(run journal.Run) bool {
		return run.ID == a.record.ID && (seenBefore || r.lock.ID == "")
	})
	if mayBeLocal(r.lock, hostname()) {
		f.processes, f.canSee = backend.Processes(a.launch.inv, a.launch.tool)
	}
	if c.opts.Liveness != nil && c.opts.Policy.ForceUnlock != No && r.lock.ID != "" && f.signOfLife() == "" {
		ctx, cancel := context.WithTimeout(ctx, livenessTimeout)
		defer cancel()
		if f.liveness, f.livenessErr = c.opts.Liveness(ctx, r.lock); f.liveness == Alive {
			f.livenessErr = nil
		}
	}
	return f
}

func (r recovery) audit(ctx context.Context, event journal.Event, j judgement) error {
	// A decision is recorded even if the caller has given up meanwhile.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), auditTimeout)
	defer cancel()
	policy, ev := r.call.opts.Policy, j.evidence
	return r.call.journal.Audit(ctx, journal.Entry{
		Event: event, By: self(), State: r.call.key, Lock: r.attempt.end.found.Lock, Unlock: j.Unlock, Reason: j.Reason,
		Policy: journal.Policy{
			ForceUnlock: policy.ForceUnlock.String(), LockIdentifier: policy.LockIdentifier,
			SoleUser: policy.SoleUser, AfterApply: policy.AfterApply, AllowRacy: policy.AllowRacy,
		},
		Evidence: journal.Evidence{Backend: ev.Backend, Holder: ev.Holder.String(), StateComplete: ev.StateComplete, Source: j.source},
	})
}

func (r recovery) log(ctx context.Context, message string, j judgement) {
	r.call.opts.Logger.InfoContext(ctx, message, "state", r.call.key, "id", clip(r.lock.ID), "who", clip(r.lock.Who), "reason", j.Reason)
}

func (r recovery) locked(reason string, cause error) *Error {
	if r.lock.ID != "" {
		reason = fmt.Sprintf("lock %q of %q: %s", clip(r.lock.ID), cmp.Or(clip(r.lock.Who), "an unnamed holder"), reason)
	}
	return &Error{Lock: r.lock, Err: errors.Join(r.attempt.end.err, cause), kind: ErrLocked, reason: reason}
}

// clip bounds a field that the holder of a lock chose.
func clip(text string) string { return fmt.Sprintf("%.100s", text) }
