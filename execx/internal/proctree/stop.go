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

// A Stop ends one tree. It asks, waits, and then forces:
//
//  1. Ask. With the Target All, every member gets the Policy's signal at once. With Leader, the
//     leader gets it, and the others once it has exited ([groupStop]). With Tools, the scripts
//     are paused, each terraform or tofu gets the signal, and all else follows when those have
//     ended ([toolStop]).
//  2. Wait, for the grace, until no member is left. A tool that starts meanwhile is asked too,
//     or it would begin an apply and be killed in the middle.
//  3. Force. SIGKILL goes to all, again and again, since one may fork meanwhile. Whatever
//     outlasts that is reported as a survivor.
//
// It is safe for these reasons:
//
//   - No signal reaches a stranger. The leader is reaped as late as possible, which keeps the
//     group's id from being reused. Any other member is signalled only after a check that its
//     pid still has the start time that the scan saw.
//   - No tool gets a second signal, at which Terraform would exit without saving its state. Each
//     is recorded in the [Progress], and told to the watchdog, before it is sent. A tool that has
//     had one from someone else gets none: see [Signs]. A nested run is left to its own runner.
//   - No tool loses its providers or the reader of its output while it saves, with Tools.
//   - It ends, unless the grace is endless: each wait has a bound, and Forced cuts short all
//     that come before SIGKILL.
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
	// A watchdog can take over from a runner that had begun to kill.
	if s.Forced() || s.Tree.progress.Killing || s.Policy.Signal == syscall.SIGKILL {
		return s.kill()
	}
	keepAsking := s.ask(cause)
	ended := s.Await(s.Policy.Grace, func() bool {
		keepAsking()
		return !s.Tree.Alive()
	})
	if ended {
		return Outcome{}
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
	settled := func() bool { return time.Now().After(earliest) && !t.Busy() }
	s.Await(maxSettle, func() bool { return !t.Alive() || settled() })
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
		late := limit >= 0 && time.Since(began) >= limit
		return finished || s.Forced() || late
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
