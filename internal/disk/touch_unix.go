//go:build unix

package disk

import (
	"io/fs"

	"golang.org/x/sys/unix"
)

// Touch sets the times of path to [Now]. Unlike [os.Chtimes], which only the
// owner may call, it needs just write access.
func Touch(path string) error {
	if err := RetryInterrupted(func() error { return unix.Utimes(path, nil) }); err != nil {
		return &fs.PathError{Op: "touch", Path: path, Err: err}
	}
	return nil
}

// RetryInterrupted is needed because network file systems fail with EINTR
// when the Go runtime's own signals arrive.
func RetryInterrupted(call func() error) error {
	for {
		if err := call(); err != unix.EINTR { //nolint:errorlint // a bare errno
			return err
		}
	}
}
