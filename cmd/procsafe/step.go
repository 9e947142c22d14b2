package main

import (
	"os"
	"os/signal"
	"slices"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	// stepPoll is short beside the 2.5 s that GitHub leaves after the step's shell has died.
	stepPoll = 25 * time.Millisecond
	// stepEndPatience is longer than that, also on a busy runner.
	stepEndPatience = 30 * time.Second
)

// onStepCancel calls cancel when the GitHub Actions step around this process is.
//
// GitHub signals the step's shell alone, which passes nothing on, and kills all the
// rest soon after that shell has died. Anywhere else a parent that dies is no sign.
// Nor is it here after & or nohup, which show by the signal that they ignore: call
// this before signal.Notify, which hides that.
//
// Call beforeExit last. A script between that shell and us has heard of no cancel,
// and would go on to its next step, so it is kept waiting for GitHub's kill.
func onStepCancel(cancel func()) (beforeExit func()) {
	if os.Getenv("GITHUB_ACTIONS") != "true" || signal.Ignored(os.Interrupt) || signal.Ignored(syscall.SIGHUP) {
		return func() {}
	}
	parent, line := os.Getppid(), stepAncestors()
	var isCancelled atomic.Bool
	go func() {
		for !slices.ContainsFunc(line, (*ancestor).wasKilled) {
			time.Sleep(stepPoll)
		}
		isCancelled.Store(true)
		cancel()
	}()
	return func() {
		giveUp := time.Now().Add(stepEndPatience)
		for isCancelled.Load() && os.Getppid() == parent && time.Now().Before(giveUp) {
			time.Sleep(stepPoll)
		}
	}
}

// An ancestor is our parent, or a shell further up.
type ancestor struct {
	pid, child process
	isShell    bool

	// It was waiting when it was last seen asleep, and had these children.
	waited   bool
	children []process
}

// stepAncestors looks as far as the step's shell, past such as "sh -c" and make.
// GitHub's own runner does not have the variable.
func stepAncestors() []*ancestor {
	parent := process(os.Getppid())
	var line []*ancestor
	// A program that gives us a session of our own may mean us to outlive it, and
	// one that waits a while and then exits looks just like one that was killed.
	if self := process(os.Getpid()); parent.isShell() || !self.leadsSession() {
		line = append(line, &ancestor{pid: parent, child: self, isShell: parent.isShell()})
	}
	for child := parent; child.parent() > 1 && child.parent().hasVariable("GITHUB_ACTIONS=true"); child = child.parent() {
		if above := child.parent(); above.isShell() {
			line = append(line, &ancestor{pid: above, child: child, isShell: true})
		}
	}
	return line
}

// wasKilled is polled. Bash leaves no trace of most forms of &, such as "(cd dir &&
// terraform apply) &". But a shell that ends by itself has first seen the end of
// what it was waiting for, and one that was killed leaves all its children behind.
func (a *ancestor) wasKilled() bool {
	switch parent := a.child.parent(); {
	case parent == 0:
		return false // the child has gone too, or cannot be read
	case parent != a.pid:
		return !a.isShell || a.waited && !slices.ContainsFunc(a.children, process.hasEnded)
	}
	if !a.isShell {
		return false
	}
	// Asleep before and after, or it may be on its way out and have no children left.
	asleep := a.pid.isAsleep()
	waited, children := a.pid.awaitsChild() || a.pid.readsOutputOf(a.child), a.pid.children()
	if asleep && a.pid.isAsleep() {
		a.waited, a.children = waited, children
	}
	return false
}
