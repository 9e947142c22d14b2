//go:build unix

package proctree

import (
	"errors"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// supervisorDied reports whether a nested run has lost its last supervisor, so that
// nobody else will ask it.
func (t *Tree) supervisorDied() bool {
	return t.progress.askedAll() && slices.ContainsFunc(t.living, func(m member) bool {
		unasked := m.nested != ownRun && !t.progress.AskedRuns[m.nested]
		return unasked && !slices.ContainsFunc(t.evidence.supervisors(m), t.stillRuns)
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

// send gives a member its signal.
func (a *actor) send(sig syscall.Signal) {
	before := *a.standing
	a.noteAsked()
	a.reporter.report()
	if signalProcess(a.Process, sig) != nil { // nothing was sent, as for lack of descriptors
		*a.standing = before
	}
}

// pause reports first, or the runner's death could leave a stopped for good.
func (a *actor) pause() bool {
	a.Paused = true
	a.reporter.report()
	a.Paused = signalProcess(a.Process, unix.SIGSTOP) == nil
	return a.Paused
}

func (a *actor) resume() {
	if signalProcess(a.Process, unix.SIGCONT) == nil {
		a.Paused = false
	}
}
