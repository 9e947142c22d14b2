package alive

import (
	"context"
	"io/fs"
	"os"
	"time"

	"github.com/procsafe/procsafe/internal/cmdutil"
	"github.com/procsafe/procsafe/internal/disk"
)

// poll is short beside the start of a tool.
const poll = 5 * time.Millisecond

// An Answer says whether any process of a run is left. Act only on Gone.
type Answer int

const (
	// Unknown means that it cannot be told.
	Unknown Answer = iota
	// Left means that someone has the lock. For an instant that can be another
	// who asks, or a child of the runner between fork and exec: see [Await].
	Left
	// Gone means that nobody has it.
	Gone
)

// Ask says whether anyone holds the lock at path, shared or exclusively. It
// creates nothing, and takes a free lock for an instant. The error says why the
// answer is Unknown. That includes a missing file, which matches [fs.ErrNotExist]:
// the run may hold the one that was deleted.
//
// The answer covers those whom the volume's locks reach: see [disk.CheckLocks]
// and [Hold.AddWitness].
func Ask(path string) (Answer, error) {
	if err := disk.Refresh(path); err != nil {
		return Unknown, err
	}
	if info, err := os.Stat(path); err != nil {
		return Unknown, err
	} else if !info.Mode().IsRegular() {
		return Unknown, &fs.PathError{Op: "flock", Path: path, Err: fs.ErrInvalid}
	}
	return tryPath(path)
}

// Await asks until the answer is not Left or ctx ends, and returns the last
// answer. It asks at least once. It polls, since a cancelled flock would stay in
// the kernel for as long as the run lives.
func Await(ctx context.Context, path string) (Answer, error) {
	for {
		if answer, err := Ask(path); answer != Left || cmdutil.ClosedWithin(ctx.Done(), poll) {
			return answer, err
		}
	}
}
