package statelock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/internal/alive"
	"github.com/procsafe/procsafe/statelock/internal/journal"
	"github.com/procsafe/procsafe/statelock/internal/tooltext"
)

// This file is the whole of a release, for Run and for Unlock. Releasing the lock of a run that still
// works lets two runs write one state, so every release takes these steps, in [recovery.settle]:
//
//  1. It holds the state's ledger throughout. No guarded run starts and no other release is made, even if
//     this process dies, since force-unlock inherits that lock.
//  2. It copies any errored.tfstate of a dead run, and stops if that blocks the command.
//  3. It gathers the evidence, and judge.go decides. Any sign of life, or of doubt, keeps the lock.
//     With a Store, that includes other runners' runs, and an automatic release must be claimed: see silence.go.
//  4. It writes the decision to the audit log. If it cannot, the lock stays.
//  5. It tells the runs under way that what they saw of the lock is out of date.
//  6. It releases that one ID, on the backend that was judged, and at most once for a call.

// A recovery handles one failure to acquire the state lock.
type recovery struct {
	call    *call
	attempt *attempt // the start of the tool that failed
	lock    Info     // what was in its way

	// ledger is held throughout, so recoveries of a state exclude each other
	// and the start of runs.
	ledger *journal.Ledger

	seenBefore bool // the previous start of the call met the same ID
	// secondHand means that no start of the call has met the lock, and none can follow to look at it again.
	secondHand bool
}

// recover deals with the lock that an attempt met, and reports whether to start
// the tool again.
func (a *attempt) recover(ctx context.Context) (again bool, err error) {
	c := a.call
	r := recovery{call: c, attempt: a, lock: Info(a.end.found.Lock)}
	r.seenBefore = c.starts > 1 && r.lock.ID == c.report.Lock.ID
	if !c.report.Unlocked {
		c.report.Lock, c.report.Decision = r.lock, Decision{}
	}
	if r.ledger, err = c.state.LockForRecovery(ctx); err != nil {
		a.finish(ctx)
		return false, r.locked(because("the journal cannot be used: "+err.Error()), err)
	}
	defer r.ledger.Close()
	a.recordEnd(r.ledger)
	return r.settle(ctx)
}

// settle takes the steps at the top of this file.
func (r recovery) settle(ctx context.Context) (again bool, err error) {
	c, a := r.call, r.attempt
	r.ledger.Sweep(ctx, cmp.Or(latestCreation(r.lock), time.Now()), exitTime)
	rescueErr := r.ledger.Rescue(ctx)
	if err := r.ledger.Save(); err != nil {
		return false, r.locked(because("the journal cannot be written: "+err.Error()), err)
	}
	if err := c.checkUnsaved(ctx, cmp.Or(c.waiter, a), rescueErr, a.end.err); err != nil {
		return false, err
	}

	known := r.gather(ctx)
	j := r.claim(ctx, judge(c.opts.Policy, known), known.canRestart)
	if c.released != nil && c.released.ID == r.lock.ID {
		c.report.Unlocked, c.report.StateMayBeIncomplete = false, false
		return false, r.releaseFailed(ctx, j, errors.New("the same lock is still there"), "")
	}
	if c.waiter != nil && !j.unlock { // the waiting run reports the refusal, once its time is up
		return j.lookAgain, nil
	}
	auditErr := r.audit(ctx, EventDecision, j)
	if auditErr != nil && j.unlock {
		c.store.unclaim(ctx)
	}
	if auditErr != nil {
		j.unlock, j.lookAgain = false, false
		unaudited := fmt.Sprintf("nothing is released until the audit log can be written (%v)", auditErr)
		j.why = append(because(unaudited), j.why...)
	}
	if !c.report.Unlocked {
		c.report.Decision = Decision{Unlock: j.unlock, Reason: j.grounds().String()}
	}
	switch {
	case j.unlock:
		err := r.tracedRelease(ctx, j)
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
		started: a.record.Started, running: a.running, otherRelease: r.ledger.Release != a.lastRelease,
		seenBefore: r.seenBefore, secondHand: r.secondHand, canRestart: !r.secondHand && c.starts < maxStarts,
		atomicUnlock: c.opts.AtomicUnlock, hasReleased: c.released != nil, releaseObstacle: r.releaseObstacle(),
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
	if f.unreadable = errors.Join(f.unreadable, err); c.store != nil && r.lock.ID != "" {
		r.gatherShared(ctx, &f)
	}
	answerMatters := c.opts.Policy.ForceUnlock != No && r.lock.ID != "" && f.signOfLife() == ""
	if c.opts.Liveness != nil && answerMatters {
		ctx, cancel := context.WithTimeout(ctx, livenessTimeout)
		defer cancel()
		if f.liveness, f.livenessErr = c.opts.Liveness(ctx, r.lock); f.liveness == Alive {
			f.livenessErr = nil
		}
	}
	return f
}

func (r recovery) audit(ctx context.Context, event Event, j judgement) error {
	ev := j.evidence
	return r.call.audit(ctx, event, journal.Entry{
		Lock: tooltext.Info(r.lock), Unlock: j.unlock, Reason: j.grounds().facts("; "),
		Evidence: journal.Evidence{Backend: ev.Backend, Holder: ev.Holder.String(), StateComplete: ev.StateComplete, Source: j.source},
	})
}

// noteRefusal is for [Guard.States], and tells a later [Guard.Unlock] where the lock is.
func (r recovery) noteRefusal(j judgement) {
	a, ev, lock := r.attempt, j.evidence, tooltext.Info(r.lock)
	for _, text := range []*string{&lock.Path, &lock.Operation, &lock.Who, &lock.Version} {
		*text = clip(*text)
	}
	r.ledger.See(func(seen *journal.Sightings) { seen.Lock, seen.Target = lock, a.target })
	r.ledger.Note(func(status *journal.Status) {
		status.Refused = &journal.Refusal{
			Time: time.Now().UTC(), Lock: lock, Reason: j.grounds().facts("; "), Tool: a.tool,
			Dir: a.inv.Dir, DataDir: a.inv.DataDir, Workspace: a.backend.Workspace,
			Backend: ev.Backend, Holder: ev.Holder.String(),
			Racy:       !slices.Contains(atomicBackends, ev.Backend) && !r.call.opts.AtomicUnlock,
			Releasable: absoluteObstacle(r.lock, ev.Backend, Unknown) == "" && r.releaseObstacle() == nil,
		}
	})
}

func (r recovery) log(ctx context.Context, message string, j judgement) {
	r.call.opts.Logger.InfoContext(ctx, message, "state", r.call.key,
		"id", clip(r.lock.ID), "who", clip(r.lock.Who), "reason", j.grounds().String())
}

func (r recovery) locked(why reasons, cause error) *Error {
	which := r.call.nameOf(r.attempt.target)
	if r.lock.ID != "" {
		which += fmt.Sprintf(" has lock %q of %q", clip(r.lock.ID), cmp.Or(clip(r.lock.Who), "an unnamed holder"))
	}
	why = append(because(which), why...)
	return &Error{Lock: r.lock, Err: errors.Join(r.attempt.end.err, cause), kind: ErrLocked, why: why}
}

// release carries out a decision that is already in the audit log. After nil, the lock may be free.
func (r recovery) release(ctx context.Context, j judgement) error {
	c := r.call
	r.ledger.NoteRelease()
	output, err := "", errors.Join(r.ledger.Save(), ctx.Err())
	if err == nil {
		output, err = r.unlock(ctx)
	} else {
		c.store.unclaim(ctx)
	}
	if errors.Is(err, ErrNotHeld) {
		return r.wasNotHeld(ctx, j, err)
	}
	if err != nil {
		// With both kinds of lock, force-unlock on s3 fails after it has released them. The next start tells.
		mayHaveWorked := c.opts.Unlock == nil && errors.As(err, new(*exec.ExitError)) && r.attempt.backend.HasTwoLocks()
		if failed := r.releaseFailed(ctx, j, err, output); !mayHaveWorked || r.secondHand {
			return failed
		}
	}
	c.released, c.report.StateMayBeIncomplete = &r.lock, mayBeIncomplete(r.lock, j.evidence)
	if err == nil {
		r.noteReleased(ctx, j)
	}
	return nil
}

func (r recovery) noteReleased(ctx context.Context, j judgement) {
	c := r.call
	c.report.Unlocked = true
	r.ledger.ForgetRefusal(r.lock.ID)
	r.log(ctx, "released the state lock", j)
	if c.report.StateMayBeIncomplete {
		c.opts.Logger.WarnContext(ctx, "the state may be incomplete", "state", c.key)
	}
	if c.store != nil {
		r.attempt.retireOthers(ctx)
	}
	// A state has one lock, so no run that had ended holds one now.
	r.ledger.Retire(r.ledger.Over(), c.retiredBy(r.attempt.target, r.attempt.record.Place))
	if err := errors.Join(r.ledger.Save(), r.audit(ctx, EventReleased, j)); err != nil {
		c.opts.Logger.WarnContext(ctx, "could not journal the release", "state", c.key, "error", err)
	}
}

// wasNotHeld deals with Options.Unlock's word that the lock is gone.
func (r recovery) wasNotHeld(ctx context.Context, j judgement, err error) error {
	if !r.secondHand && (r.seenBefore || r.call.starts >= maxStarts) {
		// The tool still sees it, so the two look at different states. That is ErrLocked, and must not match both.
		return r.releaseFailed(ctx, j, errors.New(err.Error()), "")
	}
	j.unlock, j.why = false, because("the lock was no longer there")
	r.ledger.ForgetRefusal(r.lock.ID)
	auditErr := r.audit(ctx, EventReleaseFailed, j)
	if !r.secondHand {
		return nil // the command can run now
	}
	return &Error{Err: errors.Join(err, auditErr), kind: ErrNotHeld, why: because("it is free, or has another")}
}

func (r recovery) releaseFailed(ctx context.Context, j judgement, err error, output string) *Error {
	j.unlock, j.why = false, because("the release failed: "+err.Error())
	switch _, wedged := Parse(output); {
	case wedged && j.evidence.Backend == "kubernetes":
		j.why = j.why.and("force-unlock cannot clear a Lease that has no state yet; delete that Lease").
			advise("package kube's Unlock can")
	case j.evidence.Backend == "http" && r.call.opts.Unlock == nil:
		j.why = j.why.and("the server may want the lock's ID, which terraform force-unlock does not send").
			advise("if so, set Options.Unlock")
	}
	r.log(ctx, "could not release the state lock", j)
	r.noteRefusal(j)
	locked := r.locked(j.why, errors.Join(err, r.audit(ctx, EventReleaseFailed, j)))
	locked.Output = output
	return locked
}

// releaseObstacle says why this lock cannot be released here, or is nil.
func (r recovery) releaseObstacle() reasons {
	switch leads, err := r.attempt.leadsToOwnBackend(); {
	case r.call.opts.Unlock != nil:
	case r.attempt.tool == "":
		return because("the command is not the tool itself, so it cannot run force-unlock").advise("set Options.Tool or Options.Unlock")
	case err != nil:
		return because("the directory's backend could not be read: " + err.Error())
	case !leads:
		return because("this directory is not surely initialised for the locked state; release the lock from one that is").
			advise("or set Options.Unlock")
	// The tool looks for these even after "--", prints its version and exits 0.
	case slices.Contains([]string{"-v", "-version", "--version"}, r.lock.ID):
		return because("the tool would read this lock ID as an option; release it in the backend").advise("or set Options.Unlock")
	}
	return nil
}

func (r recovery) unlock(ctx context.Context) (output string, err error) {
	c := r.call
	if c.opts.Unlock != nil {
		ctx, cancel := context.WithTimeout(ctx, releaseTimeout)
		defer cancel()
		return "", c.opts.Unlock(ctx, r.lock)
	}
	at, cleanUp, err := c.own.withPlanVariables(r.attempt.site)
	defer cleanUp()
	if err != nil {
		return "", err
	}
	at.tool = cmp.Or(c.opts.Tool, at.tool)
	args := []string{"-force", r.lock.ID}
	if strings.HasPrefix(r.lock.ID, "-") {
		args = []string{"-force", "--", r.lock.ID}
	}
	cmd := at.command("force-unlock", args...)
	captured := execx.NewCapture(0)
	cmd.Stdout, cmd.Stderr = captured, captured
	// If this process dies, no run may start while the command can still strike.
	defer alive.Pass(cmd, r.ledger.Gate())()
	_, err = execx.Run(ctx, cmd, c.own.options(releaseTimeout))
	return captured.String(), err
}
