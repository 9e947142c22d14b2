//go:build unix

package gitguard

import (
	"os/exec"
	"syscall"
)

// leaveTerminal gives the command a session of its own if this process has a
// terminal. Ssh would ask its questions there, whatever git is told.
func leaveTerminal(cmd *exec.Cmd) {
	if cmd.SysProcAttr != nil {
		return
	}
	if fd, err := syscall.Open("/dev/tty", syscall.O_RDONLY|syscall.O_CLOEXEC|syscall.O_NONBLOCK, 0); err == nil {
		_ = syscall.Close(fd) // nothing was written
		cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	}
}
