// Package trace is the hook through which the library tells of its steps, for spans and metrics. Put a
// [Tracer] in the context of a call with [With]. Without one, nothing is recorded.
//
// These are the steps, with the attributes of their start, and then those of their end:
//
//	exec           program                 outcome, exit_code, killed, survivors
//	lock.wait      path, purpose
//	git.sync       dir, mode               changed, attempts, repairs
//	git.fetch      dir, mode               changed, attempts, repairs
//	git.repair     kind
//	init                                   attempts, skipped, offline, providers_reused, providers_downloaded,
//	                                       modules_reused, modules_downloaded
//	cache.ensure                           hit
//	state.run      state                   outcome, starts, unlocked, may_be_incomplete
//	state.release  state, backend, holder
//
// An exec's outcome is "ok", "failed", "timed_out", "canceled", "out_of_memory" or "not_started". A state.run's is
// "ok", "failed", "locked", "unsaved_state" or "unsaved_resources". A repair's kind is "lock", "file" or "rebuild".
// A later release may add steps, attributes and values.
//
// Attributes hold no argument, environment value or tool output. Nor do the errors, unless a function of your own
// has returned them.
package trace

import (
	"context"
	"log/slog"
)

// A Tracer is told of each step. Start's context is the parent of the steps inside it.
//
// It is called from many goroutines, and the step waits for it.
type Tracer interface {
	// Start returns a context that is derived from ctx.
	Start(ctx context.Context, name string, attrs ...slog.Attr) (context.Context, Span)
}

// A Span is a step that has begun. End is called once, with the step's error or nil.
type Span interface {
	End(err error, attrs ...slog.Attr)
}

type key struct{}

// With returns a context whose calls tell t of their steps, in place of any Tracer of ctx. Nil turns that off.
func With(ctx context.Context, t Tracer) context.Context { return context.WithValue(ctx, key{}, t) }

// From returns the Tracer of ctx, or nil.
func From(ctx context.Context) Tracer {
	t, _ := ctx.Value(key{}).(Tracer)
	return t
}
