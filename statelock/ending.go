package statelock

import (
	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/statelock/internal/backend"
	"github.com/procsafe/procsafe/statelock/internal/journal"
	"github.com/procsafe/procsafe/statelock/internal/tooltext"
)

// An ending is how one start of the tool went. Its methods are pure.
type ending struct {
	result   execx.Result
	err      error
	found    tooltext.Findings
	started  bool
	repeated bool // RunWith started it more than once, and all this is about the last
	exited   bool // no signal ended it, and all its output was read
}

func (e ending) byItself() bool {
	return e.exited && !e.result.TimedOut && !e.result.Canceled && !e.result.OutOfMemory
}

// lockFailed reports whether the run failed for want of the lock, having done
// nothing, so that it is safe to repeat.
func (e ending) lockFailed() bool {
	return e.err != nil && e.result.ExitCode != 0 && e.found.LockFailed &&
		!e.found.Applied && !e.found.ReleaseFailed && !e.found.SaveFailed
}

// succeeded allows for -detailed-exitcode. A panic exits 2 as well.
func (e ending) succeeded(l *launch) bool {
	changes := e.result.ExitCode == 2 && l.inv.Bool("detailed-exitcode", false) && !e.found.Abrupt
	return e.byItself() && (e.result.ExitCode == 0 || changes)
}

func (e ending) claim(l *launch) journal.Claim {
	switch {
	case e.found.SaveFailed && e.err != nil:
		return journal.SaveFailed
	case e.succeeded(l) && !e.found.SaveFailed:
		return journal.Succeeded
	}
	return journal.Silent
}

// unlockedOnRequest reports a tool that was asked to stop, and has ended in order. Its record must go: the
// next holder may have asked for the lock at the same time, and would fit it.
func (e ending) unlockedOnRequest(run journal.Run) bool {
	inOrder := e.exited && e.result.ExitCode <= 1 && !e.result.Killed && !e.repeated
	return inOrder && run.Command != "" && !e.found.ReleaseFailed && !e.found.Abrupt && !e.found.LockInDoubt
}

// mayHaveLostResources reports an apply that had no chance to save its state. One that tried and failed
// has left errored.tfstate, which has more than any record.
func (e ending) mayHaveLostResources(l *launch) bool {
	switch {
	case !e.started || e.found.SaveFailed && e.exited || e.succeeded(l):
		return false
	case !e.exited || e.found.Abrupt || e.result.Killed:
		return true
	}
	// A version manager's shim exits by itself when its tool is killed.
	isExplained := e.found.OtherError || e.lockFailed() || e.found.ReleaseFailed
	return e.result.ExitCode > 1 || e.result.ExitCode == 1 && !isExplained
}

// gotLock reports whether the run proved that no earlier one holds the lock.
func (e ending) gotLock(l *launch, run journal.Run) bool {
	return backend.NeedsLock(run.Command) && !run.NoLock && !l.inv.Bool("help", false) &&
		(e.succeeded(l) || e.found.Applied || e.found.ReleaseFailed)
}

// leftOnlyDaemons reports whether the tool is known to have ended in good order, so
// that whatever still runs, such as a provisioner's tunnel, cannot hold the state
// lock. An exit code alone does not show that: a wrapper exits too when its tool
// was killed, and the providers then go on working.
func (e ending) leftOnlyDaemons(l *launch, run journal.Run) bool {
	switch _, mayHoldLock := e.outcome(l, run); {
	case !e.started || !e.byItself() || e.result.Survivors:
		return false
	case !mayHoldLock:
		return true
	case e.repeated || e.found.Abrupt || e.lockFailed():
		return false
	}
	return e.found.ReleaseFailed || e.found.SaveFailed || e.result.ExitCode == 1 && e.found.OtherError
}

// outcome says whether the run may have left its lock, and in what condition.
func (e ending) outcome(l *launch, run journal.Run) (outcome journal.Outcome, mayHoldLock bool) {
	switch {
	case !e.started:
		return journal.Unrecorded, false
	case e.result.Survivors:
		return journal.Escaped, true
	case e.exited && e.lockFailed():
		// The tool never had the lock. A script's background job may have it, or an earlier start's survivor.
		return journal.Complete, run.Command == "" || e.repeated
	case !e.byItself() && e.unlockedOnRequest(run):
		return journal.Interrupted, false
	case e.byItself() && e.found.ReleaseFailed && !e.found.Abrupt && !e.found.SaveFailed:
		return journal.Complete, true
	case !e.byItself() || e.found.ReleaseFailed:
		return journal.Interrupted, true
	case e.succeeded(l):
		return journal.Complete, false
	case e.result.ExitCode == 1 && e.found.OtherError && !e.found.LockInDoubt && !e.found.Abrupt:
		return journal.Complete, false // an ordinary error, after which the tool unlocks
	}
	// A crash, or a wrapper whose tool was killed.
	return journal.Interrupted, true
}
