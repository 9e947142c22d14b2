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
		return false, r.locked(because("the journal cannot be used: "+err.Error(), ""), err)
	}
	defer r.ledger.Close()
	c.recordEnd(r.ledger, a, false)
	return r.settle(ctx)
}

// settle brings the journal up to date, gathers the facts, judges them, audits the
// decision and only then acts.
func (r recovery) settle(ctx context.Context) (again bool, err error) {
	c, a := r.call, r.attempt
	r.ledger.Sweep(ctx, cmp.Or(latestCreation(r.lock), time.Now()), exitTime)
	rescueErr := r.ledger.Rescue(ctx)
	if err := r.ledger.Save(); err != nil {
		return false, r.locked(because("the journal cannot be written: "+err.Error(), ""), err)
	}
	if err := c.checkUnsaved(ctx, cmp.Or(c.waiter, a), rescueErr, a.end.err); err != nil {
		return false, err
	}

	known := r.gather(ctx)
	j := judge(c.opts.Policy, known)
	if c.released != nil && c.released.ID == r.lock.ID {
		c.report.Unlocked, c.report.StateMayBeIncomplete = false, false
		return false, r.releaseFailed(ctx, j, errors.New("the same lock is still there"), "")
	}
	if c.waiter != nil && !j.unlock {
		return j.lookAgain, nil
	}
	auditErr := r.audit(ctx, journal.Decided, j)
	if auditErr != nil {
		j.unlock, j.lookAgain = false, false
		j.why = append(because(fmt.Sprintf("nothing is released until the audit log can be written (%v)", auditErr), ""), j.why...)
	}
	if !c.report.Unlocked {
		c.report.Decision = Decision{Unlock: j.unlock, Reason: j.grounds().String()}
	}
	switch {
	case j.unlock:
		err := r.release(ctx, j)
		return err == nil, err
	case j.lookAgain:
		r.log(ctx, "looking at the state lock again", j)
		return true, nil
	}
	r.log(ctx, "kept the state lock", j)
	r.noteRefusal(j)
	return false, r.locked(j.grounds(), errors.Join(auditErr, known.livenessErr, ctx.Err()))
}

// gather asks the journal, the process table and Options.Liveness.
func (r recovery) gather(ctx context.Context) facts {
	c, a := r.call, r.attempt
	f := facts{
		lock: r.lock, backend: a.backend, target: a.target, chosenKey: isChosenKey(c.key),
		started: a.record.Started, running: a.running, otherRelease: r.ledger.Release != a.lastRelease, seenBefore: r.seenBefore,
		secondHand: c.starts == 0, atomicUnlock: c.opts.AtomicUnlock,
		canRestart: c.starts > 0 && c.starts < maxStarts, hasReleased: c.released != nil, releaseObstacle: r.releaseObstacle(),
	}
	f.backend.Type = cmp.Or(f.backend.Type, a.end.found.Backend)
	elsewhere, err := c.state.RunsElsewhere(a.target)
	f.runs = slices.Concat(r.ledger.Runs, elsewhere)
	// A run that began meanwhile can have a clock by which its lock is older than this attempt.
	for _, run := range f.runs {
		if !f.secondHand && run.ID != a.record.ID && !slices.Contains(a.endedBefore, run.ID) {
			f.running = append(slices.Clip(f.running), run.Started)
		}
	}
	if mayBeLocal(r.lock, hostname()) {
		f.processes, f.canSee, f.unreadable = a.backend.Processes(a.tool)
	}
	f.unreadable = errors.Join(f.unreadable, err)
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
		Event: event, Lock: lockerr.Info(r.lock), Unlock: j.unlock, Reason: j.grounds().facts("; "),
		Evidence: journal.Evidence{Backend: ev.Backend, Holder: ev.Holder.String(), StateComplete: ev.StateComplete, Source: j.source},
	})
}

// noteRefusal is for [Guard.States], and tells a later [Guard.Unlock] where the lock is.
func (r recovery) noteRefusal(j judgement) {
	a, ev, lock := r.attempt, j.evidence, lockerr.Info(r.lock)
	for _, text := range []*string{&lock.Path, &lock.Operation, &lock.Who, &lock.Version} {
		*text = clip(*text)
	}
	r.ledger.See(func(seen *journal.Sightings) { seen.Lock, seen.Target = lock, a.target })
	r.ledger.Note(func(status *journal.Status) {
		status.Refused = &journal.Refusal{
			Time: time.Now().UTC(), Lock: lock, Reason: j.grounds().facts("; "), Tool: a.tool,
			Dir: a.inv.Dir, DataDir: a.inv.DataDir, Workspace: a.backend.Workspace,
			Backend: ev.Backend, Holder: ev.Holder.String(), Racy: !slices.Contains(atomicBackends, ev.Backend) && !r.call.opts.AtomicUnlock,
			Releasable: absoluteObstacle(r.lock, ev.Backend, Unknown) == "" && r.releaseObstacle() == nil,
		}
	})
}

// forgetRefusal is for a lock that is known to be gone.
func forgetRefusal(ledger *journal.Ledger, id string) {
	ledger.Note(func(status *journal.Status) {
		if status.Refused != nil && status.Refused.Lock.ID == id {
			status.Refused = nil
		}
	})
}

func (r recovery) log(ctx context.Context, message string, j judgement) {
	r.call.opts.Logger.InfoContext(ctx, message, "state", r.call.key, "id", clip(r.lock.ID), "who", clip(r.lock.Who), "reason", j.grounds().String())
}

func (r recovery) locked(why reasons, cause error) *Error {
	which := r.call.nameOf(r.attempt.target)
	if r.lock.ID != "" {
		which += fmt.Sprintf(" has lock %q of %q", clip(r.lock.ID), cmp.Or(clip(r.lock.Who), "an unnamed holder"))
	}
	return &Error{Lock: r.lock, Err: errors.Join(r.attempt.end.err, cause), kind: ErrLocked, why: append(because(which, ""), why...)}
}

// clip bounds a field that the holder of a lock chose.
func clip(text string) string { return fmt.Sprintf("%.100s", text) }
