// Package layers carries what nested calls of this library tell each other
// through a caller's code, where their signatures have no place for it.
package layers

import (
	"context"
	"errors"

	"github.com/procsafe/procsafe/execx"
)

type resultKey struct{}

// WithResult returns a context under which [NoteResult] writes to result.
func WithResult(ctx context.Context, result *execx.Result) context.Context {
	return context.WithValue(ctx, resultKey{}, result)
}

// NoteResult tells an outer layer how the last start of the tool ended.
func NoteResult(ctx context.Context, result execx.Result) {
	if last, ok := ctx.Value(resultKey{}).(*execx.Result); ok {
		*last = result
	}
}

// A Verdict is an error of this library that an outer layer passes on as it is:
// it is not retried, and its reason holds no output of the tool.
type Verdict interface {
	error
	Verdict() string
}

// VerdictIn returns the reason of the [Verdict] in err's chain, or "".
func VerdictIn(err error) string {
	var verdict Verdict
	if errors.As(err, &verdict) {
		return verdict.Verdict()
	}
	return ""
}
