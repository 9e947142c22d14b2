//go:build !unix

package alive

import (
	"errors"
	"os"

	"github.com/gofrs/flock"
)

// Supported reports whether a child can inherit a lock on this system. Where it
// cannot, a Hold speaks for the runner alone.
const Supported = false

// AskFile cannot tell, since [LockFile] locks nothing here.
func AskFile(*os.File) (Answer, error) { return Unknown, errors.ErrUnsupported }

// TryLockFile locks nothing here.
func TryLockFile(*os.File) Answer { return Unknown }

func tryPath(path string) (Answer, error) {
	probe := flock.New(path, flock.SetFlag(os.O_RDONLY))
	free, err := probe.TryLock()
	if err = errors.Join(err, probe.Close()); err != nil {
		return Unknown, err
	} else if !free {
		return Left, nil
	}
	return Gone, nil
}

func lockExclusively(*os.File) error { return errors.ErrUnsupported }
func unlock(*os.File)                {}

func (*fileList) add(*os.File) error { return errors.ErrUnsupported }
