package main

import (
	"bytes"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

const (
	// stepPoll is short beside the 2.5 s that GitHub leaves after the step's shell has died.
	stepPoll = 20 * time.Millisecond
	// stepEndPatience is longer than that.
	stepEndPatience = 5 * time.Second
)

// onStepEnd calls cancel when the GitHub Actions step around this process ends.
//
// GitHub cancels a job by signalling the step's shell alone, which passes nothing
// on, and kills all the rest soon after that shell has died. Anywhere else a parent
// that ends looks just like a script that has started us in the background. So does
// it here after & or nohup, which show by the signal that they ignore. Call this
// before signal.Notify, which hides that.
//
// Call beforeExit last. A script between that shell and us has heard of no cancel,
// and would go on to its next step, so it is kept waiting for GitHub's kill.
func onStepEnd(cancel func()) (beforeExit func()) {
	if os.Getenv("GITHUB_ACTIONS") != "true" || signal.Ignored(os.Interrupt) || signal.Ignored(syscall.SIGHUP) {
		return func() {}
	}
	if self, found := readProcess(os.Getpid()); found && self.isShellJob() {
		return func() {}
	}
	parent := os.Getppid()
	wrappers, orphaned := stepWrappers()
	ended := func() bool {
		return orphaned || os.Getppid() != parent || slices.ContainsFunc(wrappers, process.isOrphaned)
	}
	cancelled := make(chan struct{})
	go func() {
		for !ended() {
			time.Sleep(stepPoll)
		}
		close(cancelled)
		cancel()
	}()
	return func() {
		select {
		case <-cancelled:
			for giveUp := time.Now().Add(stepEndPatience); len(wrappers) > 0 && os.Getppid() == parent && time.Now().Before(giveUp); {
				time.Sleep(stepPoll)
			}
		default:
		}
	}
}

// stepWrappers returns our ancestors up to the step's shell, such as "sh -c" or
// make. orphaned reports that one has lost its parent already: a
// process starts in the session of its parent.
func stepWrappers() (wrappers []process, orphaned bool) {
	child, found := readProcess(os.Getpid())
	for found && child.pid != child.session {
		var parent process
		if parent, found = readProcess(child.parent); found && parent.session != child.session {
			return wrappers, true
		}
		if !found || !parent.isOfTheJob() || parent.mayBeInBackground() {
			break
		}
		wrappers, child = append(wrappers, parent), parent
	}
	// What leads the session has left its own parent behind on purpose.
	return slices.DeleteFunc(wrappers, func(p process) bool { return p.pid == p.session }), false
}

// A process is what Linux's /proc says of one.
type process struct {
	pid, parent, group, session int

	ignored uint64 // a bit for each signal
}

func readProcess(pid int) (p process, found bool) {
	const ignoredField = 30 // counted from the one after the name
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) <= ignoredField {
		return p, false
	}
	p.pid = pid
	_, err := fmt.Sscan(strings.Join(append(fields[1:4:4], fields[ignoredField]), " "), &p.parent, &p.group, &p.session, &p.ignored)
	return p, err == nil
}

func (p process) isOrphaned() bool {
	now, found := readProcess(p.pid)
	return found && now.parent != p.parent
}

// isOfTheJob is false for GitHub's own runner, and for all above it.
func (p process) isOfTheJob() bool {
	environ, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", p.pid)) // another user's is not
	return slices.Contains(strings.Split(string(environ), "\x00"), "GITHUB_ACTIONS=true")
}

func (p process) link(name string) string {
	target, _ := os.Readlink(fmt.Sprintf("/proc/%d/%s", p.pid, name))
	return target
}

func (p process) isShell() bool {
	return slices.Contains([]string{"sh", "bash", "dash", "zsh", "busybox"}, filepath.Base(p.link("exe")))
}

// mayBeInBackground reports whether p may have been started with &. A shell then
// ignores SIGINT, though bash does not pass that on from "cd dir && terraform &".
// Another program can have its own handler, and shows it only by its input.
func (p process) mayBeInBackground() bool {
	if p.isShell() {
		return p.ignored>>(syscall.SIGINT-1)&1 == 1 || p.isShellJob()
	}
	input := p.link("fd/0")
	return input == "" || input == os.DevNull || input != (process{pid: p.parent}).link("fd/0")
}

// isShellJob reports a job of a shell with "set -m", where & leaves no other trace.
func (p process) isShellJob() bool {
	parent, found := readProcess(p.parent)
	return found && parent.isShell() && parent.session == p.session && parent.group != p.group
}
