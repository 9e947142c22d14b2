//go:build !linux

package main

import (
	"os"
	"os/exec"
	"syscall"
)

// A terminal is lent to the tool on Linux alone. Elsewhere the tool reads its
// prompts from stdin, Ctrl-Z stops the stand-in but not the tool, and a second
// Ctrl-C does nothing.
type terminal struct{}

func openTerminal() *terminal { return nil }

func (*terminal) notify(chan<- os.Signal) {}
func (*terminal) lend(int)                {}
func (*terminal) share(*exec.Cmd)         {}
func (*terminal) handle(os.Signal, int)   {}
func (*terminal) followStop(int)          {}
func (*terminal) reclaim(int) bool        { return false }

func (*terminal) expectInterrupts() {}

func serveAsEar() {}

func dieOf(syscall.Signal) {}
