//go:build unix

package main

import (
	"os"
	"strconv"
	"sync"
	"syscall"
)

// inheritedFiles returns, for Cmd.ExtraFiles, the descriptors above stderr that this
// process was given, as for -var-file=/dev/fd/3. Left out, one could be overwritten
// between fork and exec, and the tool would go on with a variable's default.
//
// It looks once, since a File that is dropped closes its descriptor.
var inheritedFiles = sync.OnceValue(func() (files []*os.File) {
	const first = 3
	entries, _ := os.ReadDir("/dev/fd") // then they are passed on as they are
	for _, entry := range entries {
		fd, _ := strconv.Atoi(entry.Name())
		flags, _, errno := syscall.Syscall(syscall.SYS_FCNTL, uintptr(fd), syscall.F_GETFD, 0)
		if fd >= first && errno == 0 && flags&syscall.FD_CLOEXEC == 0 { // Go's own close on exec
			files = append(files, make([]*os.File, max(0, fd-first+1-len(files)))...)
			files[fd-first] = os.NewFile(uintptr(fd), "inherited")
		}
	}
	return files
})

// detached puts a process out of reach of the signals for our group and our terminal.
func detached() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }
