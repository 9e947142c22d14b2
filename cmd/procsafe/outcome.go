package main

import (
	"context"
	"errors"
	"os"
	"syscall"

	"github.com/procsafe/procsafe/statelock"
	"github.com/procsafe/procsafe/tfrun"
)

// An outcome is how a protected command ended.
type outcome struct {
	report    tfrun.Report
	err       error
	last      *os.ProcessState // of the tool's last start; nil if there was none
	stoppedBy os.Signal        // the signal that cancelled the run, or nil
}

// conclude says what the tool could not, and returns the exit code: the tool's
// own, unless procsafe has refused or has found its success to be none.
func (o outcome) conclude(stderr screen) int {
	if state := o.report.State; state.Unlocked {
		stderr.line("procsafe: released state lock ", state.Lock.ID, ": ", state.Decision.Reason)
	}
	if killed := o.report.State.KilledApply; killed != nil && !errors.As(o.err, new(*statelock.Error)) {
		stderr.ways("procsafe: ", way{"To see what the killed apply has left:", showKilledLine(*killed)})
	}
	stop, _ := o.stoppedBy.(syscall.Signal)
	switch {
	case o.err == nil:
		return exitOK
	case errors.Is(o.err, statelock.ErrLocked):
		return stderr.refuse(withWays(o.err, unlockWay(o.report.State.Lock.ID)))
	case errors.Is(o.err, statelock.ErrUnsavedState) && o.report.State.UnsavedID != "":
		show := way{"To see it, and then push it or set it aside:", resolveLine(o.report.State.UnsavedID)}
		return stderr.refuse(withWays(o.err, show))
	case errors.Is(o.err, statelock.ErrUnsavedState):
		return stderr.refuse(withWays(o.err, seeStatus()))
	case errors.Is(o.err, statelock.ErrUnsavedResources):
		killed := *o.report.State.KilledApply
		stderr.toolOutputOf(o.err)
		return stderr.refuse(refusal{o.err, killedWays(killed, toolOption(killed.Tool))})
	case errors.Is(o.err, tfrun.ErrUnfinished):
		stderr.line("procsafe: ", o.err.Error())
		return exitRefused
	case errors.Is(o.err, syscall.EPIPE):
		return endBy(syscall.SIGPIPE)
	case o.last != nil && !o.last.Exited() && errors.As(o.err, new(*statelock.Error)):
		return stderr.refuse(o.err) // the Guard has killed it, and the signal would not say why
	case o.last != nil && o.last.ExitCode() > 0:
		return o.last.ExitCode()
	case stop != 0 && (o.last == nil || o.report.Result.Killed):
		return endBy(stop)
	case o.last != nil && !o.last.Exited():
		status, _ := o.last.Sys().(syscall.WaitStatus)
		return endBy(status.Signal())
	case stop != 0 && errors.Is(o.err, context.Canceled) && o.report.Init.Attempts == 0:
		return exitOK // it has finished its work in spite of the interrupt
	}
	return stderr.refuse(o.err)
}

// isOurOwnTrouble reports that the tool was never started, though nothing spoke
// against it, as when the watchdog cannot run.
func (o outcome) isOurOwnTrouble() bool {
	return o.last == nil && o.err != nil && o.stoppedBy == nil && !errors.As(o.err, new(*statelock.Error)) &&
		!errors.Is(o.err, tfrun.ErrUnfinished)
}

func endBy(sig syscall.Signal) int {
	dieOf(sig)
	return signalExitCode(sig)
}
