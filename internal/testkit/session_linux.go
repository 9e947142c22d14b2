package testkit

import "golang.org/x/sys/unix"

// leaveInitsSession matters where init starts a job without a session of its
// own. There, an orphan's end can make the kernel send SIGHUP to its whole
// group, make included, if any test has a process stopped.
func leaveInitsSession() {
	if session, err := unix.Getsid(0); err == nil && session == 0 {
		_, _ = unix.Setsid() // refused to a group's leader, which go test never makes us
	}
}
