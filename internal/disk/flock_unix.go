//go:build unix

package disk

import (
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// Flock is flock(2), which the Go runtime's own signals do not interrupt.
func Flock(file *os.File, how int) error {
	if err := RetryInterrupted(func() error { return unix.Flock(int(file.Fd()), how) }); err != nil {
		return &fs.PathError{Op: "flock", Path: file.Name(), Err: err}
	}
	return nil
}

// OpenFlocked opens an existing file and calls [Flock] on it. It needs write access only where
// the volume does.
func OpenFlocked(path string, how int) (*os.File, error) {
	file, err := openAndFlock(path, os.O_RDONLY, how)
	if errors.Is(err, unix.EBADF) || errors.Is(err, unix.EIO) {
		return openAndFlock(path, os.O_RDWR, how) // NFS locks exclusively only what is open for writing
	}
	return file, err
}

func openAndFlock(path string, access, how int) (*os.File, error) {
	file, err := os.OpenFile(path, access|unix.O_NONBLOCK, 0) // a FIFO in the file's place would hang the open
	if err != nil {
		return nil, err
	}
	if err := Flock(file, how); err != nil {
		_ = file.Close() // err is the cause
		return nil, err
	}
	return file, nil
}
