//go:build unix

package proctree

import (
	"slices"
	"time"

	"github.com/procsafe/procsafe/internal/cmdutil"
	"github.com/procsafe/procsafe/internal/proctable"
)

// GitLab's docker executor and systemd cancel a job with a signal to each of its
// processes. The runner cannot tell that from a signal to itself alone, so before
// it passes a cancel on, it waits for a sign that the tool has had one already.
const (
	// signWait lets a sender get through its list of processes.
	signWait = 250 * time.Millisecond
	// busySignWait is for a tool that may not have got round to saying so.
	busySignWait = time.Second
	// witnessedSignWait is for a signal that has reached the watchdog. The tool is
	// silent about it until it has read its configuration, but may also have been
	// missed: it had just started, or the sender went by name.
	witnessedSignWait = 5 * time.Second
)

// listen notes the targets that have had a signal from elsewhere as asked.
func (s Stop) listen(cause Cause, everyone cast) {
	for _, target := range everyone.where((*actor).isOwed) {
		s.Tree.held.keepWritable(target.PID)
	}
	s.Tree.report()
	began := time.Now()
	s.Await(-1, func() (done bool) {
		done = true
		for _, a := range everyone.where((*actor).isOwed) {
			if !s.Tree.stillRuns(a.member) {
				continue
			}
			weigh := s.weighForStep
			if a.isTool || a.isLeader {
				weigh = s.weighSigns
			}
			had, wait := weigh(cause, a.Process)
			if !had {
				done = done && time.Since(began) >= wait
				continue
			}
			a.noteAsked()
			// The signal has come from the script above, or has reached it too.
			for _, script := range a.ancestors() {
				script.Asked = script.Asked || script.isShell && script.traps(s.Policy.Signal)
			}
			s.Tree.report()
		}
		return done
	})
}

// leaderHadSignal is listen for a system without /proc.
func (s Stop) leaderHadSignal(cause Cause) (had bool) {
	began := time.Now()
	s.Await(-1, func() bool {
		var wait time.Duration
		had, wait = s.weighSigns(cause, proctable.Process{PID: s.Tree.group.id})
		return had || time.Since(began) >= wait || cmdutil.IsClosed(s.Tree.Exited())
	})
	return had
}

// weighSigns reports whether the tool has had a signal, or else how long a sign of
// one is worth waiting for.
func (s Stop) weighSigns(cause Cause, tool proctable.Process) (had bool, wait time.Duration) {
	stdout, _ := proctable.Descriptor(tool.PID, 1)
	audible := !s.Signs.Deaf() && slices.Contains(s.Tree.evidence.pipes, stdout)
	noSignCanCome := s.Signs.Witnessed == nil && !s.Signs.Relayed && len(s.Tree.outputs) == 0
	switch witnessed := isSince(s.Signs.Witnessed, tool.Start); {
	case isSince(s.Signs.Said, tool.Start), witnessed && !audible:
		return true, 0
	case witnessed:
		wait = witnessedSignWait
	case cause != Cancel || noSignCanCome:
		return false, 0
	case s.Signs.Witnessed == nil && proctable.HasBusyThread(tool.PID):
		wait = busySignWait
	default:
		wait = signWait
	}
	return false, s.withinGrace(wait)
}

// weighForStep is weighSigns for what a script runs in place of a tool. After a
// signal to every process it has had that one, or is the clean-up of a trap.
func (s Stop) weighForStep(cause Cause, _ proctable.Process) (had bool, wait time.Duration) {
	if cause != Cancel || s.Signs.Witnessed == nil {
		return false, 0
	}
	return s.Signs.Witnessed() != 0, s.withinGrace(signWait)
}

func isSince(sign func() proctable.Ticks, start proctable.Ticks) bool {
	return sign != nil && sign() != 0 && sign() >= start
}

// withinGrace leaves the tool most of a short grace for its own work.
func (s Stop) withinGrace(wait time.Duration) time.Duration {
	if s.Policy.Grace > 0 {
		return min(wait, s.Policy.Grace/4)
	}
	return wait
}
