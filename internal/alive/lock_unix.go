//go:build unix

package alive

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"github.com/procsafe/procsafe/internal/disk"
)

// Supported reports whether a child can inherit a lock on this system. Where it
// cannot, a Hold speaks for the runner alone.
const Supported = true

// AskFile is [Ask] for a file that [LockFile] has locked, and that the caller has
// opened anew. It needs only read access, and askers do not disturb each other.
func AskFile(file *os.File) (Answer, error) {
	err := disk.Flock(file, unix.LOCK_SH|unix.LOCK_NB)
	if err == nil {
		unlock(file)
	}
	return answerOf(err)
}

func tryPath(path string) (Answer, error) {
	file, err := disk.OpenFlocked(path, unix.LOCK_EX|unix.LOCK_NB)
	if err == nil {
		unlock(file)     // closing does it too, unless a fork has a copy
		_ = file.Close() // nothing was written
	}
	return answerOf(err)
}

// answerOf reads the outcome of an flock that did not wait.
func answerOf(err error) (Answer, error) {
	switch {
	case errors.Is(err, unix.EWOULDBLOCK):
		return Left, nil
	case err != nil:
		return Unknown, err
	}
	return Gone, nil
}

// TryLockFile locks file, which may be a directory, if the answer is Gone.
func TryLockFile(file *os.File) Answer {
	answer, _ := answerOf(disk.Flock(file, unix.LOCK_EX|unix.LOCK_NB))
	return answer
}

func lockExclusively(file *os.File) error { return disk.Flock(file, unix.LOCK_EX) }

// unlock acts on every copy of the descriptor. If it fails, the lock lasts as long
// as they do, which errs towards Left.
func unlock(file *os.File) { _ = disk.Flock(file, unix.LOCK_UN) }
