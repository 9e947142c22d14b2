package statelock

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/statelock/internal/backend"
)

var (
	// ErrLocked means that another holder had the state lock, and that the
	// lock was kept, could not be released or was taken again.
	ErrLocked = errors.New("the state is locked")

	// ErrUnsavedState means that a run could not save the state to its backend.
	// Another run would not know the resources that it made. See [Guard.Push].
	ErrUnsavedState = errors.New("a run could not save the state")

	// ErrUnsavedResources means that a killed apply has created resources which the state lacks, and
	// that this apply would create them again. See [Report.KilledApply].
	ErrUnsavedResources = errors.New("a killed apply created resources that the state lacks")

	// ErrNotHeld means that [Guard.Unlock] found the state free, or locked under
	// another ID. It has changed nothing.
	ErrNotHeld = errors.New("the state does not have that lock")

	// ErrPushRefused means that [Guard.Push] has written nothing, since that could lose
	// someone's work or reach another state.
	ErrPushRefused = errors.New("the state was not pushed")

	// ErrWrongDirectory means that neither the given directory nor the one on record is
	// initialised for the state that a push or a release is meant for.
	ErrWrongDirectory = errors.New("no directory leads to the state")

	// ErrNoStateKey means that [Workspace.StateKey] cannot tell which state a
	// command uses.
	ErrNoStateKey = errors.New("the state's key cannot be derived")
)

// An Error says why a [Guard] has refused. It matches at most one of [ErrLocked],
// [ErrUnsavedState], [ErrUnsavedResources], [ErrNotHeld], [ErrPushRefused] and [ErrWrongDirectory]. Its text may name
// a lock's ID and holder and the addresses of resources, and has no other output of the tool.
type Error struct {
	// Lock is the lock that was in the way last.
	Lock Info
	// Output is that of a command of the Guard's own, such as force-unlock, that failed.
	Output string
	// Err is the run's own error, joined with that of the step that failed.
	Err error

	kind error
	why  reasons
}

func (e *Error) Error() string { return "statelock: " + e.headline() + e.why.String() }

// Facts returns the error's text in short lines, without its advice on Options and methods. It
// serves a program that has settings and advice of its own.
func (e *Error) Facts() string { return e.headline() + e.why.facts("\n") }

func (e *Error) headline() string {
	switch {
	case e.kind != nil:
		return e.kind.Error() + ": "
	case len(e.why) == 0:
		return "the run failed"
	}
	return ""
}

// Is reports whether target is the kind of this error.
func (e *Error) Is(target error) bool { return target == e.kind }

// Unwrap returns e.Err.
func (e *Error) Unwrap() error { return e.Err }

// A reason keeps what is the case apart from what a Go program can do about it. The
// command, the audit log and the status have no use for the second.
type reason struct{ fact, remedy string }

type reasons []reason

func because(fact string) reasons { return reasons{{fact: fact}} }

func (rs reasons) and(fact string) reasons { return append(slices.Clip(rs), reason{fact: fact}) }

// advise sets the remedy of the last reason.
func (rs reasons) advise(remedy string) reasons {
	rs[len(rs)-1].remedy = remedy
	return rs
}

func (rs reasons) facts(separator string) string {
	var facts []string
	for _, r := range rs {
		facts = append(facts, r.fact)
	}
	return strings.Join(facts, separator)
}

func (rs reasons) String() string {
	var parts []string
	for _, r := range rs {
		if parts = append(parts, r.fact); r.remedy != "" {
			parts = append(parts, r.remedy)
		}
	}
	return strings.Join(parts, "; ")
}
func journalError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("statelock: using the journal: %w", err)
}

// clip bounds a field that the holder of a lock chose.
func clip(text string) string { return fmt.Sprintf("%.100s", text) }

// toolFailed is for a command of the Guard's own.
func toolFailed(subcommand string, output *execx.Capture, err error) *Error {
	return &Error{Output: output.String(), Err: err, why: because(fmt.Sprintf("%q failed: %v", subcommand, err))}
}

// unknownID is for an unsaved state or a killed apply that is not on record.
func unknownID(nothing, id string) *Error {
	fact := fmt.Sprintf("%s has the ID %.40q; it may have been resolved", nothing, id)
	return &Error{Err: os.ErrNotExist, why: because(fact)}
}

func wrongDirectory(name string) *Error {
	why := because(name).and("init a checkout with the settings of its runs, and try again there")
	return &Error{kind: ErrWrongDirectory, why: why}
}

// withVariablesHint explains a failure of the tool that may be for want of a -var, whose value is never recorded.
func withVariablesHint(err error, recorded backend.Target) error {
	if failed := new(Error); errors.As(err, &failed) && failed.Output != "" && len(recorded.Variables) > 0 {
		names := "TF_VAR_" + strings.Join(recorded.Variables, " or TF_VAR_")
		failed.why = failed.why.and("if the backend needs a -var of the run, set " + names)
	}
	return err
}
