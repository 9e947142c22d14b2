//go:build darwin || freebsd

package disk

import (
	"errors"
	"fmt"
	"io/fs"

	"golang.org/x/sys/unix"
)

// CheckLocks returns an error that matches [errors.ErrUnsupported] unless path
// is on a local file system.
func CheckLocks(path string) error {
	var stat unix.Statfs_t
	err := unix.Statfs(path, &stat)
	switch {
	case errors.Is(err, fs.ErrNotExist) && Parent(path) != path:
		return CheckLocks(Parent(path))
	case err != nil:
		return &fs.PathError{Op: "statfs", Path: path, Err: err}
	case stat.Flags&unix.MNT_LOCAL == 0:
		return fmt.Errorf("only Linux can tell whether a network volume's locks reach other hosts; use it from one host only: %w", errors.ErrUnsupported)
	}
	return nil
}
