package main

import (
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
	"time"
	"unsafe"
)

// promptTime lets a tool that was stopped for the terminal get back into its read.
const promptTime = 50 * time.Millisecond

// A terminal lends this process's controlling terminal to the tool.
//
// The tool needs a process group of its own, so that a SIGTERM to ours does not
// kill its providers. That makes it a background job, which the kernel stops
// when it reads the terminal. It gets the terminal for that moment alone, so
// that Ctrl-C reaches the whole job, and a pager further down keeps working.
type terminal struct {
	tty       *os.File
	signals   chan<- os.Signal
	insisting bool // the tool keeps the terminal, for a second Ctrl-C
	stopping  bool // Ctrl-Z was passed on, and the tool has not been seen to stop
	ear       *ear // set while the tool has the terminal for a prompt
	cancelled bool // the stop itself may signal the ear
}

// openTerminal returns nil if this process has no controlling terminal.
func openTerminal() *terminal {
	tty, err := os.OpenFile("/dev/tty", os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	return &terminal{tty: tty}
}

// notify has the signals of job control sent to signals, for handle.
func (t *terminal) notify(signals chan<- os.Signal) {
	t.signals = signals
	signal.Notify(signals, syscall.SIGCHLD, syscall.SIGTSTP, syscall.SIGCONT)
}

// lend lets the next Ctrl-C reach the tool, if this job is in the foreground.
func (t *terminal) lend(tool int) {
	if signalChildGroup(tool, 0) && t.foreground() == syscall.Getpgrp() {
		t.insisting = true
		signal.Notify(t.signals, syscall.SIGTTIN, syscall.SIGTTOU)
		t.setForeground(tool)
	}
}

// share keeps cmd in our session, where git and ssh can open /dev/tty to prompt.
// Without a terminal it does nothing.
func (t *terminal) share(cmd *exec.Cmd) {
	if t != nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	}
}

// handle answers a signal of job control for the tool with this pid.
func (t *terminal) handle(sig os.Signal, tool int) {
	switch sig {
	case syscall.SIGTSTP:
		if t.stopping = signalChildGroup(tool, syscall.SIGTSTP); !t.stopping {
			suspend(syscall.SIGTSTP)
		}
	case syscall.SIGCONT:
		signalChildGroup(tool, syscall.SIGCONT)
	case syscall.SIGTTIN, syscall.SIGTTOU: // a pager in our job wants the terminal back
		if t.reclaim(tool) {
			_ = syscall.Kill(0, syscall.SIGCONT)
		} else if t.foreground() != syscall.Getpgrp() {
			suspend(sig.(syscall.Signal))
		}
	case promptOver:
		t.endPrompt(tool)
	case earEnded:
		if t.ear != nil && t.ear.life.Err() != nil {
			t.withdrawEar()
		}
	case syscall.SIGCHLD:
		t.followStop(tool)
	}
}

// followStop does to this job what has been done to the tool.
func (t *terminal) followStop(tool int) {
	sig, running := stopSignal(tool)
	if sig != 0 && t.stopping { // it may have stopped for the terminal first
		sig, t.stopping = syscall.SIGTSTP, false
	}
	wantsTerminal := sig == syscall.SIGTTIN || sig == syscall.SIGTTOU
	switch {
	case !running:
		t.reclaim(tool)
	case wantsTerminal && t.foreground() == syscall.Getpgrp():
		if t.ear == nil && !t.cancelled {
			t.ear = startEar(tool, func() { t.signals <- earEnded })
		}
		t.setForeground(tool)
		signalChildGroup(tool, syscall.SIGCONT)
		t.endPromptSoon()
	case wantsTerminal: // the SIGCONT of the shell's "fg" resumes both
		stopOwnGroup(sig)
	case sig == syscall.SIGTSTP:
		if t.reclaim(tool) { // so Ctrl-Z has reached the tool alone
			stopOwnGroup(sig)
		} else {
			suspend(sig)
		}
		signalChildGroup(tool, syscall.SIGCONT)
	}
}

// reclaim takes the terminal back, and reports whether the tool had it.
func (t *terminal) reclaim(tool int) bool {
	defer t.withdrawEar()
	if tool == 0 || t.foreground() != tool {
		return false
	}
	t.setForeground(syscall.Getpgrp())
	return true
}

// withdrawEar passes a Ctrl-C that only the tool's group has had to the rest of the job.
func (t *terminal) withdrawEar() {
	if t.ear == nil {
		return
	}
	if sig := t.ear.withdraw(); sig != 0 && !t.cancelled {
		_ = syscall.Kill(0, sig) // the group has at least this member
	}
	t.ear = nil
}

// expectInterrupts says that those in the tool's group may now be our own.
func (t *terminal) expectInterrupts() {
	if t != nil {
		t.cancelled = true
		t.withdrawEar()
	}
}

// endPrompt takes the terminal back from a tool that has had the time to begin its
// read, which goes on in the background. ssh reads a byte at a time and starts over
// if it loses the terminal, so it keeps that until it is done.
func (t *terminal) endPrompt(tool int) {
	switch {
	case t.insisting || t.foreground() != tool:
	case slices.ContainsFunc(process(tool).children(), process.isPrompting):
		t.endPromptSoon()
	default:
		t.reclaim(tool)
	}
}

func (t *terminal) endPromptSoon() {
	time.AfterFunc(promptTime, func() { t.signals <- promptOver })
}

// An event reaches handle as a signal does.
type event string

const (
	promptOver event = "prompt over"
	earEnded   event = "ear ended"
)

func (event) Signal()          {}
func (e event) String() string { return string(e) }

// isPrompting reports whether p or a descendant has opened the terminal.
func (p process) isPrompting() bool {
	descriptors, _ := filepath.Glob(p.path("fd/*"))
	return slices.ContainsFunc(descriptors, func(descriptor string) bool {
		target, _ := os.Readlink(descriptor)
		return target == "/dev/tty"
	}) || slices.ContainsFunc(p.children(), process.isPrompting)
}

func (t *terminal) foreground() int {
	var group int32
	_, _, _ = syscall.Syscall(syscall.SYS_IOCTL, t.tty.Fd(), syscall.TIOCGPGRP, uintptr(unsafe.Pointer(&group))) // 0 after a hang-up
	return int(group)
}

func (t *terminal) setForeground(pgid int) {
	group := int32(pgid)
	defer setAction(syscall.SIGTTOU, ignoreSignal)() // or a background job that asks is stopped
	_, _, _ = syscall.Syscall(syscall.SYS_IOCTL, t.tty.Fd(), syscall.TIOCSPGRP, uintptr(unsafe.Pointer(&group)))
}

// stopSignal returns the signal that has just stopped a child, or 0, and
// whether that child still runs. It reaps nothing: that is left to execx.
func stopSignal(pid int) (sig syscall.Signal, running bool) {
	const byPID = 1
	var info struct { // siginfo_t
		_      [3]int32
		_      [0]uintptr
		_      [2]int32
		status int32
		_      [128]byte
	}
	_, _, errno := syscall.Syscall6(syscall.SYS_WAITID, byPID, uintptr(pid), uintptr(unsafe.Pointer(&info)),
		syscall.WSTOPPED|syscall.WNOHANG, 0, 0)
	return syscall.Signal(info.status), errno == 0
}

// signalChildGroup signals the group that a child leads, if it is still our
// child: after its end the number may be another's.
func signalChildGroup(pid int, sig syscall.Signal) bool {
	const byPID = 1
	_, _, errno := syscall.Syscall6(syscall.SYS_WAITID, byPID, uintptr(pid), 0, syscall.WSTOPPED|syscall.WNOHANG|syscall.WNOWAIT, 0, 0)
	return errno == 0 && syscall.Kill(-pid, sig) == nil
}

// stopOwnGroup stops this process and the rest of its job, as the terminal would.
func stopOwnGroup(sig syscall.Signal) {
	restore := setAction(sig, ignoreSignal)
	_ = syscall.Kill(0, sig) // the group has at least this member
	restore()
	suspend(sig)
}

// suspend stops this process until SIGCONT. Unlike SIGSTOP, sig does nothing
// where there is no shell to send that.
func suspend(sig syscall.Signal) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	defer setAction(sig, defaultAction)()
	_ = syscall.Tgkill(os.Getpid(), syscall.Gettid(), sig) // to this thread, so that it acts before the return
}

// A disposition is the kernel's SIG_DFL or SIG_IGN.
type disposition uintptr

const (
	defaultAction disposition = iota
	ignoreSignal
)

// setAction changes what a signal does until restore is called. os/signal
// cannot: it never gives a stop signal its default action back.
func setAction(sig syscall.Signal, to disposition) (restore func()) {
	const maskBytes = 8
	var previous [5]uintptr // struct sigaction
	swap := func(next, previous *[5]uintptr) {
		_, _, _ = syscall.RawSyscall6(syscall.SYS_RT_SIGACTION, uintptr(sig),
			uintptr(unsafe.Pointer(next)), uintptr(unsafe.Pointer(previous)), maskBytes, 0, 0)
	}
	swap(&[5]uintptr{uintptr(to)}, &previous)
	return func() { swap(&previous, nil) }
}

// dieOf ends this process as sig has ended the tool, so that a shell loop around
// it stops too. It returns only if the signal has no effect.
func dieOf(sig syscall.Signal) {
	_ = syscall.Setrlimit(syscall.RLIMIT_CORE, &syscall.Rlimit{}) // the tool's core is the one of interest
	suspend(sig)
}
