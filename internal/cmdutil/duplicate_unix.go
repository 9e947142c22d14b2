//go:build unix

package cmdutil

import (
	"os"

	"golang.org/x/sys/unix"
)

// Duplicate returns a second descriptor of file, which no child inherits.
func Duplicate(file *os.File) (*os.File, error) {
	conn, err := file.SyscallConn()
	if err != nil {
		return nil, err
	}
	var fd int
	var dupErr error
	// Above 2, where Go turns a broken pipe into an error and not into SIGPIPE.
	if err := conn.Control(func(old uintptr) { fd, dupErr = unix.FcntlInt(old, unix.F_DUPFD_CLOEXEC, 3) }); err != nil {
		return nil, err
	}
	if dupErr != nil {
		return nil, os.NewSyscallError("dup", dupErr)
	}
	return os.NewFile(uintptr(fd), file.Name()), nil
}
