//go:build unix

package proctree

import (
	"errors"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// askLeader sends the first signal to the leader alone. All are continued,
// since it may wait for a child that is stopped.
func (t *Tree) askLeader(sig syscall.Signal) {
	for _, a := range t.cast().all {
		if a.PID == t.group.id {
			a.noteAsked()
		} else {
			a.Spared = a.isTool // it is the leader's to stop
		}
	}
	t.progress.AskedLeader, t.progress.Blind = true, t.unread
	t.report()
	_ = t.group.process.Signal(sig)
	t.wake()
}

// askAll sends the first signal to the members of the last scan and to the
// group. Processes that start later are spared: they are the clean-up.
func (t *Tree) askAll(sig syscall.Signal) {
	everyone := t.cast()
	for _, a := range everyone.all {
		a.noteAsked()
	}
	// Who is in the group decides who is signalled how, so it must be fresh.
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
		if (deaf || a.outlives(sig)) && len(t.supervisors(a.member)) == 0 {
			_ = signalProcess(a.Process, a.fatalSignal(sig))
		}
	}
	_ = t.signalGroup(sig)
	t.askOutsiders(sig)
	t.wake()
}

// askOutsiders sends the first signal to the members outside the group that have
// not had it. A nested run is left to its own runner or watchdog while that
// lives: it knows which signal its tool needs, and ours would be the second.
func (t *Tree) askOutsiders(sig syscall.Signal) {
	if t.unread {
		return // until a scan succeeds
	}
	asked := t.progress.AskedRuns
	due := slices.DeleteFunc(slices.Clone(t.living), func(m member) bool {
		return asked[m.nested] || m.isWatchdog || len(t.supervisors(m)) > 0
	})
	if len(due) == 0 && asked[""] {
		return
	}
	asked[""] = true
	for _, m := range due {
		asked[m.nested] = true
	}
	t.report()
	for _, m := range due {
		if t.outsideGroup(m) {
			_ = signalProcess(m.Process, sig)
		}
	}
}

// supervisors returns the living members that supervise the nested run of m.
func (t *Tree) supervisors(m member) []member {
	var supervisors []member
	for _, pid := range supervisorsOf(m.nested) {
		if supervisor, ok := t.evidence.known[pid]; ok && !supervisor.Dead() && supervisor.nested != m.nested {
			supervisors = append(supervisors, supervisor)
		}
	}
	return supervisors
}

// supervisorDied reports whether a nested run has lost its last supervisor.
func (t *Tree) supervisorDied() bool {
	asked := t.progress.AskedRuns
	return asked != nil && slices.ContainsFunc(t.living, func(m member) bool {
		return m.nested != "" && !asked[m.nested] && !slices.ContainsFunc(t.supervisors(m), t.stillRuns)
	})
}

// Kill sends SIGKILL to all, and reports false if every one of them is beyond
// this user's reach.
func (t *Tree) Kill() bool {
	t.cgroup.kill()
	err := t.signalGroup(unix.SIGKILL)
	if len(t.living) == 0 {
		return !errors.Is(err, unix.EPERM)
	}
	reached := false
	for _, m := range t.living {
		reached = !errors.Is(signalProcess(m.Process, unix.SIGKILL), unix.EPERM) || reached
	}
	t.Scan() // one may have forked since the last
	return reached
}

// wake continues the members that are stopped. It comes before the first signal
// because the kernel sends SIGHUP to a group whose leader dies while a member is
// stopped, and after it for a member that stops again, as on a terminal read.
func (t *Tree) wake() {
	_ = t.signalGroup(unix.SIGCONT)
	for _, m := range t.living {
		if t.outsideGroup(m) {
			_ = signalProcess(m.Process, unix.SIGCONT)
		}
	}
}

// signalGroup signals the group, and the leader wherever it is.
func (t *Tree) signalGroup(sig syscall.Signal) error {
	if t.group.leaderLeft() {
		_ = t.group.process.Signal(sig)
	}
	return t.group.signal(sig)
}

// outsideGroup reports whether signalGroup misses m.
func (t *Tree) outsideGroup(m member) bool {
	return !t.evidence.groupOnly && m.PGID != t.group.id && m.PID != t.group.id
}
