package proctree

import (
	"syscall"
	"time"

	"github.com/procsafe/procsafe/internal/proctable"
)

const (
	// A stop polls, because only a parent can wait for the end of a process.
	minPoll = 500 * time.Microsecond
	maxPoll = 20 * time.Millisecond

	// A daemon leaves the group only after its parent has exited, and a filter
	// such as tee still has output to pass on. So leftovers get minSettle before
	// their signal, and up to maxSettle while any of them is busy.
	minSettle = 50 * time.Millisecond
	maxSettle = 500 * time.Millisecond

	// killPatience bounds the wait for a process that SIGKILL does not end, as
	// on a dead network mount.
	killPatience = 5 * time.Second
)

// A Stop ends one tree: it asks, waits, and then forces.
type Stop struct {
	Tree   *Tree
	Policy Policy
	Signs  Signs

	Forced func() bool          // whether to go to SIGKILL now
	Log    func(message string) // is told of what the caller cannot foresee
}

// Signs tell whether a tool has had a signal from someone else, after which ours
// would be the second. Each func returns when the sign was last seen, or 0.
type Signs struct {
	// Said is for the line that a tool prints at its first signal.
	Said func() proctable.Ticks
	// Witnessed is for a signal to the watchdog, which only one that is meant for
	// every process reaches. It is nil without a watchdog.
	Witnessed func() proctable.Ticks

	// Relayed means that Said may hear output that is not in our pipes.
	Relayed bool
	// Deaf reports that Said may miss a line that is in them: it is stuck behind a
	// stalled reader, or went to a runner that has died since.
	Deaf func() bool
}

// A Cause is why a run is stopped.
type Cause int

const (
	// Limit is a timeout or the memory limit, of which nobody else knows.
	Limit Cause = iota
	// Cancel may stem from a signal that is on its way to the tool too.
	Cancel
)

// An Outcome has the fields of execx.Result that a stop decides.
type Outcome struct{ Killed, Survivors, StoppedLeftovers bool }

// Run returns when the tree has ended, or has outlasted SIGKILL.
func (s Stop) Run(cause Cause) Outcome {
	polite := !s.Forced() && !s.Tree.progress.Killing && s.Policy.Signal != syscall.SIGKILL
	if polite {
		s.ask(cause)
		ended := s.Await(s.Policy.Grace, func() bool {
			s.keepAsking()
			return !s.Tree.Alive()
		})
		if ended {
			return Outcome{}
		}
	}
	return s.kill()
}

// NoteExit records that the leader has ended by itself.
func (s Stop) NoteExit() {
	s.Tree.progress.Exited = true
	s.Tree.report()
}

// Leftovers stops what a leader that has ended by itself left running.
func (s Stop) Leftovers() Outcome {
	t := s.Tree
	if s.Policy.Leftovers == Keep {
		return Outcome{}
	}
	if t.NarrowToLeftovers(); !t.Alive() {
		return Outcome{}
	}
	if s.Policy.Target != Tools {
		s.Policy.Target = All
	} else if s.Policy.Leftovers == StopGroup && !t.progress.Began && t.endedInOrder() {
		return Outcome{} // such as a tunnel that a provisioner has started
	}
	earliest := time.Now().Add(minSettle)
	s.Await(maxSettle, func() bool { return !t.Alive() || time.Now().After(earliest) && !t.Busy() })
	if !t.Alive() {
		return Outcome{}
	}
	s.Log("stopping leftover processes")
	outcome := s.Run(Cancel) // a signal to every process may be what ended the leader
	outcome.StoppedLeftovers = true
	return outcome
}

// kill repeats SIGKILL until all are dead, since one may fork meanwhile.
func (s Stop) kill() (outcome Outcome) {
	t := s.Tree
	if t.Scan(); !t.Alive() {
		return outcome
	}
	s.Log("killing a process")
	outcome.Killed, t.progress.Killing = true, true
	t.report()
	giveUp := time.Now().Add(killPatience)
	s.poll(func() bool {
		reached := t.Kill()
		outcome.Survivors = t.Alive()
		return !outcome.Survivors || !reached || time.Now().After(giveUp)
	})
	return outcome
}

// Await polls until done, and reports false if the stop was forced or limit has
// passed first. A negative limit never does.
func (s Stop) Await(limit time.Duration, done func() bool) (finished bool) {
	began := time.Now()
	s.poll(func() bool {
		finished = done()
		return finished || s.Forced() || limit >= 0 && time.Since(began) >= limit
	})
	return finished
}

// poll calls done at growing intervals, which start afresh when the leader exits.
func (s Stop) poll(done func() bool) {
	for exited, delay := s.Tree.Exited(), minPoll; !done(); {
		select {
		case <-time.After(delay):
			delay = min(2*delay, maxPoll)
		case <-exited:
			exited, delay = nil, minPoll
		}
	}
}
