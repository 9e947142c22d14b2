package execx

import (
	"context"
	"errors"
	"strings"
	"sync"
)

// An attempt is one call of the function given to [Retry.Do]. It travels in the
// context, so that the Do calls inside it and the one around it keep one count:
// otherwise three layers of three attempts would try a dead server 27 times.
type attempt struct {
	mu       sync.Mutex
	spent    int // by nested calls whose failures ended the earlier attempts
	failures []nestedFailure
	over     bool
}

// A nestedFailure is a Do that gave up inside an attempt.
type nestedFailure struct {
	err   error
	tries int
}

type attemptKey struct{}

// enclosingAttempt returns the attempt that ctx comes from, or an empty one.
func enclosingAttempt(ctx context.Context) *attempt {
	if a, ok := ctx.Value(attemptKey{}).(*attempt); ok {
		return a
	}
	return &attempt{over: true}
}

// alreadySpent returns how many tries a nested Do counts as made before its first.
func (a *attempt) alreadySpent() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.spent
}

// gaveUp records that a nested Do has failed after so many tries.
func (a *attempt) gaveUp(err error, tries int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.over {
		a.failures = append(a.failures, nestedFailure{err, tries})
	}
}

// end returns how many tries nested calls have put into err, the attempt's own
// outcome. Those that succeeded, or whose error was ignored, cost nothing.
func (a *attempt) end(err error) (tries int) {
	a.mu.Lock()
	failures := a.failures
	a.spent, a.failures, a.over = 0, nil, true // for work that outlives the attempt
	a.mu.Unlock()
	for _, nested := range failures {
		if err != nil && (errors.Is(err, nested.err) || quotes(err, nested.err)) {
			tries = max(tries, nested.tries)
		}
	}
	return tries
}

// An ownError is one of gitguard's or cachedir's. They wrap the error of their Do.
type ownError interface {
	error
	Transient() bool
}

// quotes is for a caller who has put inner into err with %v, which leaves no value to go by. An
// error of ours is judged by its value alone: two failures of one kind can have the same text.
func quotes(err, inner error) bool {
	return !errors.As(err, new(ownError)) && strings.Contains(err.Error(), inner.Error())
}
