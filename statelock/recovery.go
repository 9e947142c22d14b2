package statelock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/procsafe/procsafe/statelock/internal/journal"
	"github.com/procsafe/procsafe/statelock/internal/lockerr"
)

// A recovery handles one failure to acquire the state lock.
type recovery struct {
	call    *call
	attempt *attempt // the start of the tool that failed
	lock    Info     // what was in its way

	// ledger is held throughout, so recoveries of a state exclude each other
	// and the start of runs.
	ledger *journal.Ledger

	seenBefore bool // the previous start of the call met the same ID
}

// recover deals with the lock that an attempt met, and reports whether to start
// the tool again.
func (c *call) recover(ctx context.Context, a *attempt) (again bool, err error) {
	r := recovery{call: c, attempt: a, lock: Info(a.end.found.Lock)}
	r.seenBefore = c.starts > 1 && r.lock.ID == c.report.Lock.ID
	if !c.report.Unlocked {
		c.report.Lock, c.report.Decision = r.lock, Decision{}
	}
	if r.ledger, err = c.state.LockForRecovery(ctx); err != nil {
		c.finish(ctx, a, false)
		return false, r.locked("the journal cannot be used: "+err.Error(), err)
	}
	defer r.ledger.Close()
	a.recordEnd(r.ledger, false)
	return r.settle(ctx)
}

// settle brings the journal up to date, gathers the facts, judges them, audits the
// decision and only then acts.
func (r recovery) settle(ctx context.Context) (again bool, err error) {
	c, a := r.call, r.attempt
	r.ledger.Sweep(ctx, cmp.Or(latestCreation(r.lock), time.Now()), exitTime)
	rescueErr := r.ledger.Rescue(ctx)
	if err := r.ledger.Save(); err != nil {
		return false, r.locked("the journal cannot be written: "+err.Error(), err)
	}
	if err := c.checkUnsaved(ctx, rescueErr, a.end.err); err != nil {
		return false, err
	}

	switch {
	case c.only != "" && r.lock.ID != c.only && c.released != "":
		return false, nil // and the next run has the lock already
	case c.only != "" && r.lock.ID != c.only:
		return false, &Error{Lock: r.lock, kind: ErrNotHeld, reason: fmt.Sprintf("it has lock %q of %q", clip(r.lock.ID), clip(r.lock.Who))}
	}

	known := r.gather(ctx)
	j := judge(c.opts.Policy, known)
	if c.released != "" && c.released == r.lock.ID {
		c.report.Unlocked, c.report.StateMayBeIncomplete = false, false
		return false, r.releaseFailed(ctx, j, errors.New("the same lock is still there"), "")
	}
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
	r.noteRefusal(j)
	return false, r.locked(j.Reason, errors.Join(auditErr, known.livenessErr, ctx.Err()))
}

// gather asks the journal, the process table and Options.Liveness.
func (r recovery) gather(ctx context.Context) facts {
	c, a := r.call, r.attempt
	f := facts{
		lock: r.lock, backend: a.backend,
		started: a.record.Started, running: a.running, otherRelease: r.ledger.Release != a.lastRelease, seenBefore: r.seenBefore,
		secondHand: c.starts == 0, atomicUnlock: c.opts.AtomicUnlock,
		canRestart: c.starts > 0 && c.starts < maxStarts, hasReleased: c.released != "", releaseObstacle: r.releaseObstacle(),
	}
	f.backend.Type = cmp.Or(f.backend.Type, a.end.found.Backend)
	// This attempt's own tool has exited. It can be the holder only of a lock
	// that it was the first to meet.
	f.runs = slices.DeleteFunc(slices.Clone(r.ledger.Runs), func(run journal.Run) bool {
		return run.ID == a.record.ID && (r.seenBefore || r.lock.ID == "")
	})
	// A run that began meanwhile can have a clock by which its lock is older than this attempt.
	for _, run := range f.runs {
		if !f.secondHand && run.ID != a.record.ID && !slices.Contains(a.endedBefore, run.ID) {
			f.running = append(slices.Clip(f.running), run.Started)
		}
	}
	if mayBeLocal(r.lock, hostname()) {
		f.processes, f.canSee, f.unreadable = a.backend.Processes(a.launch.tool)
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
	ev := j.evidence
	return r.call.audit(ctx, journal.Entry{
		Event: event, Lock: lockerr.Info(r.lock), Unlock: j.Unlock, Reason: j.Reason,
		Evidence: journal.Evidence{Backend: ev.Backend, Holder: ev.Holder.String(), StateComplete: ev.StateComplete, Source: j.source},
	})
}

// noteRefusal is for [Guard.States].
func (r recovery) noteRefusal(j judgement) {
	ev, lock := j.evidence, r.lock
	for _, text := range []*string{&lock.Path, &lock.Operation, &lock.Who, &lock.Version} {
		*text = clip(*text)
	}
	r.ledger.Note(func(status *journal.Status) {
		status.Refused = &journal.Refusal{
			Time: time.Now().UTC(), Lock: lockerr.Info(lock), Reason: j.Reason, Tool: r.attempt.launch.tool,
			Dir: r.attempt.launch.inv.Dir, DataDir: r.attempt.launch.inv.DataDir, Workspace: r.attempt.backend.Workspace,
			Backend: ev.Backend, Holder: ev.Holder.String(), Racy: !slices.Contains(atomicBackends, ev.Backend) && !r.call.opts.AtomicUnlock,
			Releasable: absoluteObstacle(lock, ev.Backend, Unknown) == "" && r.releaseObstacle() == "",
		}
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
