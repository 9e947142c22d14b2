package cmdutil

import (
	"errors"
	"time"

	"golang.org/x/sys/unix"
)

// OpenForWriting reports whether exec is known to fail with ETXTBSY: the kernel
// refuses the file's owner an F_SETLEASE for reading on the same ground.
func OpenForWriting(path string) bool {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	// A writer that arrives now is announced by a signal: pick a harmless one.
	if _, err := unix.FcntlInt(uintptr(fd), unix.F_SETSIG, int(unix.SIGURG)); err != nil {
		return false
	}
	if _, err = unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_RDLCK); err == nil {
		_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_UNLCK)
	}
	// Network file systems refuse F_SETLEASE for reasons of their own.
	return errors.Is(err, unix.EAGAIN) && modifiedLately(fd)
}

func modifiedLately(fd int) bool {
	var stat unix.Stat_t
	return unix.Fstat(fd, &stat) == nil && time.Since(time.Unix(stat.Ctim.Unix())) < time.Minute
}
