package proctree

import (
	"errors"
	"os"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/procsafe/procsafe/internal/proctable"
)

// signalProcessGroup is PIDFD_SIGNAL_PROCESS_GROUP, of Linux 6.9.
const signalProcessGroup = 1 << 2

// A pidfd names a process for good, whoever gets its pid later. It is not valid
// if an old kernel or a seccomp profile has refused it.
type pidfd struct {
	valid bool
	fd    int
	file  *os.File // owns fd once it is in the poller
}

// openPidfd opens a second pidfd: that of package os must stay blocking.
func openPidfd(pid int) pidfd {
	fd, err := unix.PidfdOpen(pid, 0)
	return pidfd{valid: err == nil, fd: fd}
}

// A detour through the poller adds a tenth to the shortest commands. So a few
// runs at a time may first wait briefly on a thread, as package os does.
const (
	briefWaitMillis = 5
	briefWaiters    = 8
)

var waitingBriefly atomic.Int32

// exitsSoon reports whether the process has exited within a brief wait.
func (h *pidfd) exitsSoon() bool {
	defer waitingBriefly.Add(-1)
	if waitingBriefly.Add(1) > briefWaiters || !h.valid {
		return false
	}
	fds := []unix.PollFd{{Fd: int32(h.fd), Events: unix.POLLIN}}
	_, _ = unix.Poll(fds, briefWaitMillis)
	return fds[0].Revents&unix.POLLIN != 0
}

// awaitExit waits for a child's exit without reaping it, and reports whether it
// could. With a pidfd it occupies no thread.
func (h *pidfd) awaitExit(pid int) bool {
	if h.valid { // hand it to Go's poller
		_, _ = unix.FcntlInt(uintptr(h.fd), unix.F_SETFL, unix.O_NONBLOCK)
		h.file = os.NewFile(uintptr(h.fd), "pidfd")
	}
	var err error
	exited := func(flags int) bool {
		var info unix.Siginfo
		for err = unix.EINTR; errors.Is(err, unix.EINTR); {
			err = unix.Waitid(unix.P_PID, pid, &info, unix.WEXITED|unix.WNOWAIT|flags, nil)
		}
		return err != nil || info.Signo != 0
	}
	conn, connErr := h.file.SyscallConn()
	if connErr != nil || conn.Read(func(uintptr) bool { return exited(unix.WNOHANG) }) != nil {
		exited(0)
	}
	return err == nil
}

func (h *pidfd) signalGroup(sig syscall.Signal) error {
	if !h.valid {
		return errors.ErrUnsupported
	}
	err := unix.PidfdSendSignal(h.fd, sig, nil, signalProcessGroup)
	if err != nil && !errors.Is(err, unix.ESRCH) {
		return errors.ErrUnsupported
	}
	return err
}

func (h *pidfd) close() {
	if h.file != nil {
		_ = h.file.Close()
	} else if h.valid {
		_ = unix.Close(h.fd)
	}
}

// signalProcess sends sig to p, unless its pid may name another process by now.
func signalProcess(p proctable.Process, sig syscall.Signal) error {
	// Opened before the check, the pidfd names the process that passed it.
	if fd, err := unix.PidfdOpen(p.PID, 0); err == nil {
		if _, err = p.Refresh(); err == nil {
			err = unix.PidfdSendSignal(fd, sig, nil, 0)
		}
		_ = unix.Close(fd)
		if err == nil || errors.Is(err, unix.ESRCH) {
			return err
		}
	}
	// There are no pidfds, or it has taken the last descriptor.
	if _, err := p.Refresh(); err != nil {
		return err
	}
	return unix.Kill(p.PID, sig)
}
