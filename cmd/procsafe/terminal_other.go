//go:build !linux

package main

import (
	"os"
	"os/exec"
	"syscall"
)

// A terminal is lent to the tool on Linux alone. Elsewhere the tool reads its
// prompts from stdin, and Ctrl-Z stops the stand-in but not the tool.
type terminal struct{}

var jobControlSignals []os.Signal

func openTerminal() *terminal { return nil }

func (*terminal) share(*exec.Cmd)       {}
func (*terminal) handle(os.Signal, int) {}
func (*terminal) followStop(int)        {}
func (*terminal) reclaim(int) bool      { return false }

func dieOf(syscall.Signal) {}
