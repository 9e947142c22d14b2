//go:build unix

package cmdutil

import (
	"os"

	"golang.org/x/sys/unix"
)

// Control lends out a file's descriptor. File.Fd would make it blocking.
func Control(file *os.File, use func(fd int) error) error {
	conn, err := file.SyscallConn()
	if err != nil {
		return err
	}
	var useErr error
	if err := conn.Control(func(fd uintptr) { useErr = use(int(fd)) }); err != nil {
		return err
	}
	return useErr
}

// Duplicate returns a second descriptor of file, which no child inherits.
func Duplicate(file *os.File) (second *os.File, err error) {
	err = Control(file, func(fd int) error {
		// Above 2, where Go gives an error for a broken pipe and not SIGPIPE.
		fd, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 3)
		if err == nil {
			second = os.NewFile(uintptr(fd), file.Name())
		}
		return os.NewSyscallError("dup", err)
	})
	return second, err
}
