// Package spans tells a context's trace.Tracer of a step. Without one it costs a look-up, and allocates nothing.
package spans

import (
	"context"
	"log/slog"
	"slices"

	"github.com/procsafe/procsafe/trace"
)

// A Span is a step. The zero Span is one that nobody follows.
type Span struct{ span trace.Span }

// Start begins a step. It hands on a copy of attrs, so that the caller's own can stay on the stack.
func Start(ctx context.Context, name string, attrs ...slog.Attr) (context.Context, Span) {
	tracer := trace.From(ctx)
	if tracer == nil {
		return ctx, Span{}
	}
	ctx, span := tracer.Start(ctx, name, slices.Clone(attrs)...)
	return ctx, Span{span}
}

// End ends the step.
func (s Span) End(err error, attrs ...slog.Attr) {
	if s.span != nil {
		s.span.End(err, slices.Clone(attrs)...)
	}
}
