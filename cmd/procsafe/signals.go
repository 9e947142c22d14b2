package main

import (
	"context"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"
)

const (
	// signalBacklog is ample: os/signal drops what does not fit.
	signalBacklog = 16

	// lendDelay lets the user's shell take the terminal back, if Ctrl-C has ended the
	// script around us. Taken from under it at that moment, it would exit.
	lendDelay = 100 * time.Millisecond
)

// stopSignals are those that ask a run to stop.
func stopSignals() []os.Signal {
	if signal.Ignored(syscall.SIGHUP) { // as under nohup
		return []os.Signal{os.Interrupt, syscall.SIGTERM}
	}
	return []os.Signal{os.Interrupt, syscall.SIGTERM, syscall.SIGHUP}
}

// A relay turns the stand-in's signals into one stop of the tool, which is in
// another process group.
//
// The first stop signal cancels the run, and execx sees to it that the tool has one
// interrupt in all. No later one is passed on: timeout, task runners and Terragrunt
// all repeat theirs, and at a second the tool drops its state. Only a person can
// insist, whose next Ctrl-C the terminal itself takes to the tool.
type relay struct {
	terminal   *terminal // nil if there is none
	beforeExit func()

	mu    sync.Mutex
	tool  *os.Process // the latest that was started
	first os.Signal   // the one that cancelled the run
}

// startRelay returns the context that the first stop signal cancels.
func startRelay() (context.Context, *relay) {
	r := &relay{terminal: openTerminal()}
	ctx, cancel := context.WithCancel(context.Background())
	r.beforeExit = onStepCancel(func() { r.pass(syscall.SIGHUP, cancel) })
	signals := make(chan os.Signal, signalBacklog)
	signal.Notify(signals, append(stopSignals(), syscall.SIGQUIT)...)
	// A reader that has gone away must not end the run with the state locked.
	// Ignoring the signal instead would pass that on to the tool.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	if r.terminal != nil {
		r.terminal.notify(signals)
	}
	go func() {
		for sig := range signals {
			r.pass(sig, cancel)
		}
	}()
	return ctx, r
}

func (r *relay) pass(sig os.Signal, cancel context.CancelFunc) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch sig {
	case os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT:
	default:
		r.terminal.handle(sig, r.toolPID())
		return
	}
	if r.tool != nil && sig == syscall.SIGQUIT {
		_ = r.tool.Signal(sig) // it may have just ended
	}
	if r.terminal != nil && sig == os.Interrupt {
		time.AfterFunc(lendDelay, r.lendTerminal)
	}
	if r.first == nil {
		r.first = sig
		r.terminal.expectInterrupts()
		cancel()
	}
}

func (r *relay) lendTerminal() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.terminal.lend(r.toolPID())
}

// started is told of each start of the tool.
func (r *relay) started(pid int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.reclaimTerminal()
	r.tool, _ = os.FindProcess(pid) // an unreaped child is always found
	if r.terminal != nil {
		r.terminal.followStop(pid) // it may have asked for the terminal already
	}
}

// finish takes the terminal back, and returns the signal that cancelled the
// run, or nil.
func (r *relay) finish() os.Signal {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.reclaimTerminal()
	r.tool = nil
	return r.first
}

func (r *relay) reclaimTerminal() {
	if r.terminal != nil {
		r.terminal.reclaim(r.toolPID())
	}
}

func (r *relay) toolPID() int {
	if r.tool == nil {
		return 0
	}
	return r.tool.Pid
}

// shellExitCode returns what a shell reports for a process that ended so.
func shellExitCode(status syscall.WaitStatus) int {
	if status.Signaled() {
		return signalExitCode(status.Signal())
	}
	return status.ExitStatus()
}

func signalExitCode(sig syscall.Signal) int { return 128 + int(sig) }
