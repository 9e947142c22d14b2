package main

import (
	"os"
	"syscall"
)

// inheritedFiles returns none: no path names an inherited handle here.
func inheritedFiles() []*os.File { return nil }

// detached puts a process out of reach of our console's events.
func detached() *syscall.SysProcAttr {
	const detachedProcess = 0x8
	return &syscall.SysProcAttr{CreationFlags: detachedProcess | syscall.CREATE_NEW_PROCESS_GROUP}
}
