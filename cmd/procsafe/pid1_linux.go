package main

import (
	"errors"
	"os"
	"os/signal"
	"syscall"
)

// runAsInit serves as a container's PID 1, which inherits every orphan and
// must reap it. Reaping here would take exit codes away from execx, so the
// stand-in runs again as a child. It returns that child's exit code.
func runAsInit(stderr screen) int {
	self, err := os.Executable()
	if err != nil {
		return stderr.refuse(err)
	}
	signals := make(chan os.Signal, signalBacklog)
	signal.Notify(signals, append(stopSignals(), syscall.SIGQUIT)...)

	// In a group of its own, the child gets each Ctrl-C once.
	attr := &syscall.SysProcAttr{Setpgid: true}
	if t := openTerminal(); t != nil {
		attr.Foreground, attr.Ctty = true, int(t.tty.Fd())
		defer t.tty.Close()
	}
	files := append([]*os.File{os.Stdin, os.Stdout, os.Stderr}, inheritedFiles()...)
	child, err := os.StartProcess(self, os.Args, &os.ProcAttr{Files: files, Sys: attr})
	if err != nil {
		return stderr.refuse(err)
	}
	go func() {
		for sig := range signals {
			_ = child.Signal(sig) // it may have just ended
		}
	}()
	for {
		var status syscall.WaitStatus
		switch pid, err := syscall.Wait4(-1, &status, syscall.WUNTRACED, nil); {
		case errors.Is(err, syscall.EINTR):
		case err != nil:
			return stderr.refuse(err)
		case pid != child.Pid:
		case !status.Stopped():
			return shellExitCode(status)
		case status.StopSignal() == syscall.SIGTSTP: // no shell would resume it
			_ = child.Signal(syscall.SIGCONT)
		}
	}
}
