package proctable

import (
	"errors"
	"io/fs"
	"sync"
	"time"

	"github.com/procsafe/procsafe/internal/cmdutil"
)

// ErrStuck reports that reading about a process hangs. It does while that process
// hangs in the kernel with its memory locked, as on a dead network mount.
var ErrStuck = errors.New("the process hangs in the kernel")

// readPatience is far more than a read takes, even on a loaded machine.
const readPatience = 2 * time.Second

// stuckPaths has the paths of the reads that were given up and have not returned.
var stuckPaths sync.Map

// unlessStuck keeps one such process, whoever's it is, from hanging every scan, and
// with them the stops and the memory limits. It costs one wait and one thread.
func unlessStuck[T any](path string, read func(path string) (T, error)) (T, error) {
	var none T
	if _, stuck := stuckPaths.Load(path); !stuck {
		var value T
		var err error
		answered := make(chan struct{})
		go func() {
			defer close(answered)
			value, err = read(path)
		}()
		// In two halves, or a pause of this whole process would look like a hang.
		for range 2 {
			if cmdutil.ClosedWithin(answered, readPatience/2) {
				return value, err
			}
		}
		stuckPaths.Store(path, nil)
		go func() {
			<-answered
			stuckPaths.Delete(path)
		}()
	}
	return none, &fs.PathError{Op: "read", Path: path, Err: ErrStuck}
}
