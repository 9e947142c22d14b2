package lockfile

import (
	"errors"
	"fmt"
	"io/fs"
	"syscall"

	"github.com/procsafe/procsafe/internal/disk"
)

var (
	// ErrLocked means that [Options.NoWait] was set and the lock is taken.
	ErrLocked = errors.New("already locked")

	// ErrReplaced means that the locked file was removed or replaced, so
	// that the lock no longer keeps out those who come by its path.
	ErrReplaced = errors.New("the lock file was removed or replaced while it was held")

	// ErrLost means that the server of a network volume has taken the lock
	// away, as NFS v4 does when a host is cut off for longer than its NFS lease.
	// Another host may have held it since.
	ErrLost = errors.New("the file server has taken the lock away, since this host was out of reach for too long")

	// ErrReentrant means that the context comes from a [Do] that still holds
	// the same lock, in either mode.
	ErrReentrant = errors.New("already held by an enclosing Do; locks are not reentrant")
)

var errEmptyPath = errors.New("the path is empty")

func annotate(path string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("lock %s: %w", path, err)
}

// asReplaced translates the error of a file that was there a moment ago.
func asReplaced(err error) error {
	if disk.IsAbsent(err) || errors.Is(err, syscall.ESTALE) {
		return ErrReplaced
	}
	return err
}

func notRegular(mode fs.FileMode) error {
	kind := "a special file"
	switch {
	case mode.IsDir():
		return fmt.Errorf("%w, not a regular file; name a file inside it", syscall.EISDIR)
	case mode&fs.ModeNamedPipe != 0:
		kind = "a named pipe (FIFO)"
	case mode&fs.ModeSocket != 0:
		kind = "a socket"
	case mode&fs.ModeDevice != 0:
		kind = "a device"
	}
	return fmt.Errorf("is %s, not a regular file; choose another path", kind)
}

// explain adds the way out to an error of the system.
func explain(err error) error {
	switch {
	case errors.Is(err, syscall.ENOLCK), errors.Is(err, syscall.ENOSYS),
		errors.Is(err, syscall.ENOTSUP), errors.Is(err, syscall.EOPNOTSUPP):
		return fmt.Errorf("the file system does not support flock (%w); put the lock on one that does: %w",
			err, errors.ErrUnsupported)
	case disk.IsFull(err):
		return fmt.Errorf("%w; free some space, or put the lock on another volume", err)
	case disk.IsUnwritable(err):
		return fmt.Errorf("%w; a lock needs a readable file, or a writable directory to create it in", err)
	}
	return err
}
