package main

import (
	"context"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
)

// earName is the argv[0] that makes this program an ear.
const earName = "procsafe-ear"

// An ear is a process that sits in the tool's group while the tool has the terminal.
// A Ctrl-C then reaches that group alone, and a script around us would go on to its
// next step. The ear dies of it, which a signal to the tool's pid does not bring about.
type ear struct {
	process *os.Process
	life    context.Context
	heard   syscall.Signal // may be read once its life is over
}

// startEar returns nil if it cannot. onEnd is called after the ear has ended.
func startEar(group int, onEnd func()) *ear {
	cmd := &exec.Cmd{Path: "/proc/self/exe", Args: []string{earName}, SysProcAttr: &syscall.SysProcAttr{Setpgid: true, Pgid: group}}
	// The pipe closes if we are killed, and that ends the ear.
	if _, err := cmd.StdinPipe(); err != nil || cmd.Start() != nil {
		return nil
	}
	life, end := context.WithCancel(context.Background())
	e := &ear{process: cmd.Process, life: life}
	go func() {
		_ = cmd.Wait() // how it ended is in the state
		status, _ := cmd.ProcessState.Sys().(syscall.WaitStatus)
		if code := shellExitCode(status); code == signalExitCode(syscall.SIGINT) || code == signalExitCode(syscall.SIGQUIT) {
			e.heard = syscall.Signal(code - signalExitCode(0))
		}
		end()
		onEnd()
	}()
	return e
}

// withdraw ends the ear, and returns the signal of the key that it has heard, or 0.
func (e *ear) withdraw() syscall.Signal {
	_ = e.process.Kill() // it may have ended
	<-e.life.Done()
	return e.heard
}

// serveAsEar does not return if this process is one.
func serveAsEar() {
	if os.Args[0] == earName {
		quit := make(chan os.Signal, 1)
		signal.Notify(quit, syscall.SIGQUIT) // of which a Go program would exit 2
		go func() {
			_, _ = io.Copy(io.Discard, os.Stdin)
			os.Exit(exitOK)
		}()
		<-quit
		os.Exit(signalExitCode(syscall.SIGQUIT))
	}
}
