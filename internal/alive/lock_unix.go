//go:build unix

package alive

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// Supported reports whether a child can inherit a lock on this system. Where it
// cannot, a Hold speaks for the runner alone.
const Supported = true

// AskFile is [Ask] for a file that [LockFile] has locked, and that the caller has
// opened anew. It needs only read access, and askers do not disturb each other.
func AskFile(file *os.File) (Answer, error) { return try(file, unix.LOCK_SH) }

func tryPath(path string) (Answer, error) {
	answer, err := openAndTry(path, os.O_RDONLY)
	if errors.Is(err, unix.EBADF) || errors.Is(err, unix.EIO) {
		return openAndTry(path, os.O_RDWR) // NFS locks exclusively only what is open for writing
	}
	return answer, err
}

func openAndTry(path string, access int) (Answer, error) {
	file, err := os.OpenFile(path, access|unix.O_NONBLOCK, 0) // a FIFO would hang the open
	if err != nil {
		return Unknown, err
	}
	defer file.Close()
	return try(file, unix.LOCK_EX)
}

func try(file *os.File, how int) (Answer, error) {
	switch err := flock(file, how|unix.LOCK_NB); {
	case errors.Is(err, unix.EWOULDBLOCK):
		return Left, nil
	case err != nil:
		return Unknown, &os.PathError{Op: "flock", Path: file.Name(), Err: err}
	}
	unlock(file) // closing does it too, unless a fork has a copy
	return Gone, nil
}

// TryLockFile locks file, which may be a directory, if the answer is Gone.
func TryLockFile(file *os.File) Answer {
	if err := flock(file, unix.LOCK_EX|unix.LOCK_NB); errors.Is(err, unix.EWOULDBLOCK) {
		return Left
	} else if err != nil {
		return Unknown
	}
	return Gone
}

func lockExclusively(file *os.File) error { return flock(file, unix.LOCK_EX) }

// unlock acts on every copy of the descriptor. If it fails, the lock lasts as long
// as they do, which errs towards Left.
func unlock(file *os.File) { _ = flock(file, unix.LOCK_UN) }

func flock(file *os.File, how int) error {
	for {
		if err := unix.Flock(int(file.Fd()), how); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}
