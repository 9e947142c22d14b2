//go:build unix

package proctree

import (
	"errors"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// AskLeader sends the first signal to the leader alone. All are continued,
// since it may wait for a child that is stopped.
func (t *Tree) AskLeader(sig syscall.Signal) {
	t.wake()
	_ = t.group.process.Signal(sig)
	t.tools.askedLeader = true
	t.wake()
}

// AskAll sends the first signal to the members of the last scan and to the
// group. Processes that start later are spared: they are the clean-up.
func (t *Tree) AskAll(sig syscall.Signal) {
	t.signal, t.asked = sig, make(map[string]bool)
	t.wake()
	// Who is in the group decides who is signalled how, so it must be fresh.
	for i, m := range t.living {
		if id, err := unix.Getpgid(m.PID); err == nil {
			t.living[i].PGID = id
		}
	}
	_ = t.signalGroup(sig)
	if !t.unread { // or else the next scan that succeeds asks them
		t.askOutsiders()
		t.asked[""] = true
	}
	if t.leftovers && sig == unix.SIGINT {
		// A shell starts its background jobs deaf to SIGINT. They would sit out
		// the whole grace of a command that has succeeded.
		for _, m := range t.living {
			if m.Ignores(sig) && len(t.supervisors(m)) == 0 {
				_ = signalProcess(m.Process, unix.SIGTERM)
			}
		}
	}
	t.wake()
}

// askOutsiders sends the first signal to the members outside the group that have
// not had it. A nested run is left to its own runner or watchdog while that
// lives: it knows which signal its tool needs, and ours would be the second.
func (t *Tree) askOutsiders() {
	var due []string
	for _, m := range t.living {
		if t.asked[m.nested] || len(t.supervisors(m)) > 0 {
			continue
		}
		due = append(due, m.nested)
		if t.outsideGroup(m) {
			_ = signalProcess(m.Process, t.signal)
		}
	}
	for _, nested := range due {
		t.asked[nested] = true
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
	return t.asked != nil && slices.ContainsFunc(t.living, func(m member) bool {
		return m.nested != "" && !t.asked[m.nested] && !slices.ContainsFunc(t.supervisors(m), t.stillRuns)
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
