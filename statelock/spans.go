package statelock

import (
	"context"
	"errors"
	"log/slog"

	"github.com/procsafe/procsafe/internal/spans"
)

func (c *call) endSpan(span spans.Span, err error) {
	outcome := "failed"
	switch {
	case err == nil:
		outcome = "ok"
	case errors.Is(err, ErrLocked):
		outcome = "locked"
	case errors.Is(err, ErrUnsavedState):
		outcome = "unsaved_state"
	case errors.Is(err, ErrUnsavedResources):
		outcome = "unsaved_resources"
	}
	span.End(err, slog.String("outcome", outcome), slog.Int("starts", c.starts),
		slog.Bool("unlocked", c.report.Unlocked), slog.Bool("may_be_incomplete", c.report.StateMayBeIncomplete))
}

func (r recovery) tracedRelease(ctx context.Context, j judgement) error {
	ctx, span := spans.Start(ctx, "state.release", slog.String("state", r.call.key),
		slog.String("backend", j.evidence.Backend), slog.String("holder", j.evidence.Holder.String()))
	err := r.release(ctx, j)
	span.End(err)
	return err
}
