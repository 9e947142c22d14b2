package execx

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/procsafe/procsafe/execx/internal/pipes"
	"github.com/procsafe/procsafe/execx/internal/proctree"
)

// A Result says how a run ended. It is valid whatever the error.
type Result struct {
	// ExitCode is the command's, or -1 if a signal ended it or it never started.
	ExitCode int

	// TimedOut reports a stop by Options.Timeout or by the context's deadline.
	TimedOut bool

	// Canceled reports a stop by a cancel, Stop or Kill. The first reason
	// counts: TimedOut and Canceled are never both set.
	Canceled bool

	// Killed reports that SIGKILL was needed, for the command or for a
	// descendant, so clean-up may be due.
	Killed bool

	// Survivors reports that a descendant has outlived the stop, or may have:
	// SIGKILL did not end it, it could not be found and still holds an output
	// pipe, or /proc could not be read, as for lack of descriptors. Daemons that
	// Options.Leftovers spares do not count.
	Survivors bool

	// Duration is the time from the start until the tree had ended.
	Duration time.Duration

	// StoppedLeftovers reports that the command ended by itself, and something
	// that it left running was stopped. That one's output may be cut short: see
	// Options.WaitOutput.
	StoppedLeftovers bool

	// OutOfMemory reports a stop by Options.MaxMemory. TimedOut and Canceled are
	// then not set.
	OutOfMemory bool

	// PeakMemory is the most resident memory, in bytes, that the tree was seen to
	// use, as Options.MaxMemory counts it. For a run too short to be measured it
	// is an estimate for its largest process.
	PeakMemory int64

	// CPU is the user and system time of the command and its descendants.
	CPU time.Duration
}

// ErrMemoryLimit is matched by the error of a run that [Options.MaxMemory] has
// stopped. That error matches neither of the context's.
var ErrMemoryLimit = errors.New("the memory limit was exceeded")

// ErrOutputBlocked reports that a writer did not take the output within
// [Options.Drain]. One Write may still be in flight; no other will follow.
var ErrOutputBlocked = pipes.ErrBlocked

// A stopError is the reason for which a run was stopped.
type stopError struct {
	timedOut    bool
	outOfMemory bool
	cause       error // of the context, if it adds something
}

func (e *stopError) Error() string {
	text := "execx: stopped: " + e.kind().Error()
	if e.cause != nil {
		text += ": " + e.cause.Error()
	}
	return text
}

func (e *stopError) kind() error {
	if e.outOfMemory {
		return ErrMemoryLimit
	}
	if e.timedOut {
		return context.DeadlineExceeded
	}
	return context.Canceled
}

func (e *stopError) Unwrap() []error {
	if e.cause == nil || isContextError(e.cause) {
		return []error{e.kind()}
	}
	return []error{e.kind(), e.cause}
}

// Is matches a cause that Unwrap withholds for fear of matching both kinds.
func (e *stopError) Is(target error) bool {
	return !isContextError(target) && errors.Is(e.cause, target)
}

func (e *stopError) engineCause() proctree.Cause {
	if e.timedOut || e.outOfMemory {
		return proctree.Limit
	}
	return proctree.Cancel
}

// Result returns what is known of a run that was stopped for this reason. Package
// cachedir recognises the type by this method.
func (e *stopError) Result() Result {
	canceled := e.engineCause() == proctree.Cancel
	return Result{ExitCode: -1, TimedOut: e.timedOut, OutOfMemory: e.outOfMemory, Canceled: canceled}
}

// contextStop returns the reason for which ctx has ended, or nil.
func contextStop(ctx context.Context) *stopError {
	err := ctx.Err()
	if err == nil {
		// A context that shares the deadline can be ahead of this one's timer.
		if deadline, ok := ctx.Deadline(); ok && !time.Now().Before(deadline) {
			return &stopError{timedOut: true}
		}
		return nil
	}
	stop := &stopError{timedOut: errors.Is(err, context.DeadlineExceeded)}
	if cause := context.Cause(ctx); !errors.Is(err, cause) {
		stop.cause = cause
	}
	return stop
}

func isContextError(err error) bool {
	return errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded)
}

// also is [errors.Join] on one line, and returns a lone error as it is. Of two
// context errors only the first can be matched.
func also(first, second error) error {
	switch {
	case second == nil:
		return first
	case first == nil:
		return second
	case isContextError(first) && isContextError(second):
		return fmt.Errorf("%w; %s", first, second.Error())
	}
	return fmt.Errorf("%w; %w", first, second)
}
