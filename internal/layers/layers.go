// Package layers carries what nested calls of this library tell each other
// through a caller's code, where their signatures have no place for it.
package layers

import (
	"context"
	"errors"
	"strings"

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

// ReasonOf returns the words in which the package of that name explains an error
// in err's chain, or "". They hold no output of the tool, whatever wraps them.
func ReasonOf(name string, err error) string {
	for ; err != nil; err = errors.Unwrap(err) {
		if line, _, _ := strings.Cut(err.Error(), "\n"); strings.HasPrefix(line, name+": ") {
			return line
		}
		if joined, ok := err.(interface{ Unwrap() []error }); ok {
			for _, part := range joined.Unwrap() {
				if reason := ReasonOf(name, part); reason != "" {
					return reason
				}
			}
		}
	}
	return ""
}
