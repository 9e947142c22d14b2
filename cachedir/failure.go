package cachedir

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/procsafe/procsafe/execx"
)

// An Error is an init that the tool failed, or that was stopped.
type Error struct {
	// Output is the head and the tail of what the last attempt printed. For
	// [Cache.InitFunc] it is taken from the error that run returned.
	Output string

	// Err is the error of [execx.Run], or of run.
	Err error

	cause    cause
	undone   bool  // the tool succeeded, and the cache could not keep the result
	phase    phase // what the tool was doing when it ended
	final    bool  // a second start would not be the same command, as when its input is used up
	attempts int
	detail   string // about Err, if that holds no output
	text     string // the tool's errors, one to a line
}

// Error names the kind of failure and the attempts. It holds no output,
// argument or variable of the tool.
func (e *Error) Error() string {
	text := "cachedir: init failed"
	switch {
	case e.attempts == 1:
		text += " after 1 attempt"
	case e.attempts > 1:
		text += fmt.Sprintf(" after %d attempts", e.attempts)
	}
	for _, part := range []string{e.cause.name, e.detail} {
		if part != "" {
			text += ": " + part
		}
	}
	return text
}

// Unwrap returns Err.
func (e *Error) Unwrap() error { return e.Err }

// Transient reports whether the built-in rules would retry this failure. A
// Retry.If that adds rules of its own can fall back on it.
//
// They retry a failed download, clone or registry query, a backend's 429, 5xx or lost connection, a
// busy file, and once a damaged cache. They never retry wrong checksums or signatures, refused
// credentials, certificates or host keys, a missing release or module, a changed backend, a full
// disk or a locked state. A permanent cause wins over a transient one.
func (e *Error) Transient() bool { return e.cause.verdict != permanent && !e.final }

func newFailure(ctx context.Context, err error, output, text string) *Error {
	failed := &Error{Output: output, Err: err, cause: classify(text, err), text: text}
	if ctx.Err() != nil {
		failed.stoppedBy(ctx.Err())
	}
	return failed
}

// undoneBy is the failure of an init that the tool thought a success.
func undoneBy(why cause) *Error { return &Error{Err: errors.New(why.name), cause: why, undone: true} }

func (e *Error) stoppedBy(err error) {
	e.cause = causeCanceled
	if errors.Is(err, context.DeadlineExceeded) {
		e.cause = causeTimeout
	} else if errors.Is(err, execx.ErrMemoryLimit) {
		e.cause = causeMemory
	}
}

// stopped reports that the tool did not end by itself, so that what it was writing may be half written. e may be nil.
func (e *Error) stopped() bool {
	return e != nil && slices.Contains([]cause{causeCanceled, causeTimeout, causeStalled, causeMemory}, e.cause)
}

type verdict int

const (
	permanent  verdict = iota
	transient          // back off, and try again
	repairable         // the same, but one time only
)

type cause struct {
	name    string
	verdict verdict
}

var (
	causeDamaged     = cause{"a cached provider is damaged or missing", repairable}
	causeReplaced    = cause{"the cache directory was emptied or replaced", repairable}
	causeNewTool     = cause{"the remembered hashes are another tool's", repairable}
	causeSurprise    = cause{"a module requires other providers than last time", repairable}
	causeUnconfirmed = cause{"the registry does not confirm a stored provider", repairable}
	causeFullDisk    = cause{"the disk is full", permanent}
	causeTimeout     = cause{"timed out", permanent}
	causeStalled     = cause{"timed out in a download", transient}
	causeBusy        = cause{"a file is busy", transient}
	causeMemory      = cause{"stopped for its memory", permanent}
	causeCanceled    = cause{"canceled", permanent}
)

// mentions reports whether the text of an error is about the provider.
func mentions(text, name string) bool {
	return strings.Contains(strings.ReplaceAll(text, `\`, "/"), name)
}
