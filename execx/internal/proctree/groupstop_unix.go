//go:build unix

package proctree

import (
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/procsafe/procsafe/internal/cmdutil"
)

// A groupStop asks the whole tree at once, or the leader first and then the rest.
type groupStop struct{ Stop }

func (s groupStop) begin(cause Cause) {
	progress := &s.Tree.progress
	switch {
	case progress.askedAll() || progress.AskedLeader: // by a runner that has died since
	case s.Policy.Target == All:
		s.askAll()
	case s.Policy.Target == Tools && s.leaderHadSignal(cause):
		progress.AskedLeader = true
		s.Tree.report()
	default:
		s.askLeader()
	}
}

func (s groupStop) follow() {
	t := s.Tree
	if !t.progress.askedAll() && cmdutil.IsClosed(t.Exited()) {
		if t.Scan(); t.Alive() {
			s.askAll()
		}
	}
	if t.progress.askedAll() {
		s.askOutsiders()
	}
	if time.Since(t.inspected) < lateScanInterval {
		return
	}
	// A script that has outlived the signal is likely to start something.
	everyone := t.cast()
	if everyone.has(func(a *actor) bool { return a.isShell }) {
		t.Scan()
		everyone = t.cast()
	}
	s.askLateTools(everyone)
	s.endDeafLeader(everyone)
}

// askLeader sends the first signal to the leader alone. All are continued,
// since it may wait for a child that is stopped.
func (s groupStop) askLeader() {
	t := s.Tree
	for _, a := range t.cast().all {
		if a.isLeader {
			a.noteAsked()
		} else {
			a.Spared = a.isTool // it is the leader's to stop
		}
	}
	t.progress.AskedLeader, t.progress.Blind = true, t.unread
	t.report()
	_ = t.group.process.Signal(s.Policy.Signal)
	t.wake()
}

// askAll sends the first signal to the members of the last scan and to the
// group. Processes that start later are spared: they are the clean-up.
func (s groupStop) askAll() {
	t, sig := s.Tree, s.Policy.Signal
	everyone := t.cast()
	for _, a := range everyone.all {
		a.noteAsked()
	}
	// One that has changed its group since the scan would get two signals, or none.
	for i, m := range t.living {
		if id, err := unix.Getpgid(m.PID); err == nil {
			t.living[i].PGID = id
		}
	}
	t.progress.AskedRuns, t.progress.Blind = map[string]bool{}, t.progress.Blind || t.unread
	t.report()
	for _, a := range everyone.all {
		// A shell starts its background jobs deaf to SIGINT. They would sit out
		// the whole grace of a command that has succeeded.
		deaf := t.progress.Exited && sig == unix.SIGINT && a.Ignores(sig)
		if (deaf || a.outlives(sig)) && !t.evidence.isSupervised(a.member) {
			_ = signalProcess(a.Process, a.fatalSignal(sig))
		}
	}
	_ = t.signalGroup(sig)
	s.askOutsiders()
	t.wake()
}

// askOutsiders sends the first signal to the members outside the group that have
// not had it. A nested run is left to its own runner or watchdog while that
// lives: it knows which signal its tool needs, and ours would be the second.
func (s groupStop) askOutsiders() {
	t := s.Tree
	if t.unread {
		return // until a scan succeeds
	}
	asked := t.progress.AskedRuns
	due := slices.DeleteFunc(slices.Clone(t.living), func(m member) bool {
		return asked[m.nested] || m.isWatchdog || t.evidence.isSupervised(m)
	})
	if len(due) == 0 && asked[ownRun] {
		return
	}
	asked[ownRun] = true
	for _, m := range due {
		asked[m.nested] = true
	}
	t.report()
	for _, m := range due {
		if t.outsideGroup(m) {
			_ = signalProcess(m.Process, s.Policy.Signal)
		}
	}
}

// askLateTools asks a tool that has started after the signal. It would begin a whole
// apply, and be killed in the middle.
func (s groupStop) askLateTools(everyone cast) {
	if s.Tree.progress.Blind {
		return // any of them may have had the group's signal
	}
	for _, tool := range everyone.tools() {
		late := !tool.Spared && !tool.AskedAsTool && tool.nested == ownRun
		if late && !tool.Ignores(s.Policy.Signal) && !tool.isCleanUp() {
			tool.send(s.Policy.Signal)
		}
	}
}

// endDeafLeader is for a shell that alone was signalled, and has no trap. It waits
// for its step, and bash then goes on as if nothing had happened.
func (s groupStop) endDeafLeader(everyone cast) {
	leader, sig := everyone.byPID[s.Tree.group.id], s.Policy.Signal
	if leader == nil || s.Tree.progress.askedAll() || leader.Released {
		return
	}
	switch inStep := everyone.has(func(a *actor) bool { return a.parent == leader }); {
	case !leader.outlives(sig):
		if leader.Paused { // just as it became another program, for which a shell first drops its traps
			leader.resume()
		}
	case !inStep:
		leader.Released = true
		leader.send(leader.fatalSignal(sig))
		leader.resume()
	case !leader.Paused && !plumbingOf(everyone).readsMember(leader):
		leader.pause()
	}
}
