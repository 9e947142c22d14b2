package modules

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// installInMemory serves a volume that is mounted noexec: path becomes a link to
// a file in this process's memory. A tool that may not follow it, or outlives
// this process, passes on to the next git on its PATH.
func installInMemory(path, script string) (remove func(), err error) {
	fd, err := unix.MemfdCreate("git", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	file := os.NewFile(uintptr(fd), "git")
	remove = func() {
		_ = os.Remove(path) // first, since the descriptor's number will be reused
		_ = file.Close()
	}
	_, err = file.WriteString(script)
	if err = errors.Join(err, os.Remove(path)); err == nil {
		err = os.Symlink(fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), fd), path)
	}
	if err != nil {
		remove()
		return nil, err
	}
	return remove, nil
}
