//go:build unix

package execx

import (
	"errors"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// askLeader sends the first signal to the leader alone. All are continued,
// since it may wait for a child that is stopped.
func (t *tree) askLeader(sig syscall.Signal) {
	t.wake()
	_ = t.group.process.Signal(sig)
	t.wake()
}

// askAll sends the first signal to the members of the last survey and to the
// group. Processes that start later are spared: they are the clean-up.
func (t *tree) askAll(sig syscall.Signal) {
	t.signal, t.asked = sig, make(map[string]bool)
	t.wake()
	// Who is in the group decides who is signalled how, so it must be fresh.
	for i, m := range t.living {
		if id, err := unix.Getpgid(m.PID); err == nil {
			t.living[i].PGID = id
		}
	}
	_ = t.signalGroup(sig)
	t.askStrays()
	t.asked[""] = true
	if t.leftovers && sig == unix.SIGINT {
		// A shell starts its background jobs deaf to SIGINT. They would sit out
		// the whole grace of a command that has succeeded.
		for _, m := range t.living {
			if m.Ignores(sig) && len(t.keepers(m)) == 0 {
				_ = signalProcess(m.Process, unix.SIGTERM)
			}
		}
	}
	t.wake()
}

// askStrays sends the first signal to the members outside the group that have
// not had it. A nested run is left to its own keeper while that lives: it knows
// which signal its tool needs, and ours would be the second.
func (t *tree) askStrays() {
	var due []string
	for _, m := range t.living {
		if t.asked[m.nested] || len(t.keepers(m)) > 0 {
			continue
		}
		due = append(due, m.nested)
		if t.isStray(m) {
			_ = signalProcess(m.Process, t.signal)
		}
	}
	for _, nested := range due {
		t.asked[nested] = true
	}
}

// keepers returns the living members that look after the nested run of m.
func (t *tree) keepers(m member) []member {
	if m.nested == "" {
		return nil
	}
	var keepers []member
	for _, pid := range keepersOf(m.nested) {
		if keeper, ok := t.evidence.known[pid]; ok && !keeper.Dead() && keeper.nested != m.nested {
			keepers = append(keepers, keeper)
		}
	}
	return keepers
}

// keeperDied reports whether a nested run has come to be owed its signal.
func (t *tree) keeperDied() bool {
	return t.asked != nil && slices.ContainsFunc(t.living, func(m member) bool {
		return m.nested != "" && !t.asked[m.nested] && !slices.ContainsFunc(t.keepers(m), t.stillRuns)
	})
}

// kill sends SIGKILL to all, and reports false if every one of them is beyond
// this user's reach.
func (t *tree) kill() bool {
	err := t.signalGroup(unix.SIGKILL)
	if len(t.living) == 0 {
		return !errors.Is(err, unix.EPERM)
	}
	reached := false
	for _, m := range t.living {
		err := signalProcess(m.Process, unix.SIGKILL)
		if !errors.Is(err, unix.EPERM) {
			reached = true
		}
	}
	t.survey() // one may have forked since the last
	return reached
}

// wake continues the members that are stopped. It comes before the first signal
// because the kernel sends SIGHUP to a group whose leader dies while a member is
// stopped, and after it for a member that stops again, as on a terminal read.
func (t *tree) wake() {
	_ = t.signalGroup(unix.SIGCONT)
	for _, m := range t.living {
		if t.isStray(m) {
			_ = signalProcess(m.Process, unix.SIGCONT)
		}
	}
}

// signalGroup signals the group, and the leader wherever it is.
func (t *tree) signalGroup(sig syscall.Signal) error {
	if t.group.leaderStrayed() {
		_ = t.group.process.Signal(sig)
	}
	return t.group.signal(sig)
}

// isStray reports whether signalGroup misses m.
func (t *tree) isStray(m member) bool {
	return !t.evidence.groupOnly && m.PGID != t.group.id && m.PID != t.group.id
}
