package statelock

import (
	"cmp"
	"errors"
)

var (
	// ErrLocked means that another holder had the state lock, and that the
	// lock was kept, could not be released or was taken again.
	ErrLocked = errors.New("the state is locked")

	// ErrUnsavedState means that a run could not save the state to its backend.
	// Another run would not know the resources that it made. See [Guard.Resolve].
	ErrUnsavedState = errors.New("a run could not save the state")

	// ErrNotHeld means that [Guard.Unlock] found the state free, or locked under
	// another ID. It has changed nothing.
	ErrNotHeld = errors.New("the state does not have that lock")

	// ErrNoStateKey means that [Workspace.StateKey] cannot tell which state a
	// command uses.
	ErrNoStateKey = errors.New("the state's key cannot be derived")
)

// An Error says why a [Guard] did not get past a lock or an unsaved state. It
// matches [ErrLocked], [ErrUnsavedState] or [ErrNotHeld].
// Its text may name a lock's ID and
// holder, and has no other output of the tool.
type Error struct {
	// Lock is the lock that was in the way last.
	Lock Info
	// Output is that of a command of the Guard's own, such as force-unlock, that failed.
	Output string
	// Err is the run's own error, joined with that of the step that failed.
	Err error

	kind   error
	reason string
}

func (e *Error) Error() string {
	if e.kind == nil {
		return "statelock: " + cmp.Or(e.reason, "the run failed")
	}
	return "statelock: " + e.kind.Error() + ": " + e.reason
}

// Is reports whether target is the kind of this error.
func (e *Error) Is(target error) bool { return target == e.kind }

// Unwrap returns e.Err.
func (e *Error) Unwrap() error { return e.Err }
