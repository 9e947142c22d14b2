package execx

import (
	"context"
	"errors"
	"fmt"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

var errFlaky = errors.New("flaky")

func TestRetryAttempts(t *testing.T) {
	for name, test := range map[string]struct {
		retry           Retry
		failures, calls int
		want            error
	}{
		"default":   {Retry{}, 9, 3, errFlaky},
		"once":      {Retry{Attempts: 1}, 9, 1, errFlaky},
		"recovers":  {Retry{Attempts: 5}, 3, 4, nil},
		"refused":   {Retry{If: func(error) bool { return false }}, 9, 1, errFlaky},
		"for hours": {Retry{Attempts: 500}, 999, 500, errFlaky},
	} {
		synctest.Test(t, func(t *testing.T) {
			calls, last := 0, time.Now()
			err := test.retry.Do(t.Context(), func(context.Context) error {
				last = time.Now()
				if calls++; calls <= test.failures {
					return errFlaky
				}
				return nil
			})
			require.Equal(t, test.want, err, name)
			require.Equal(t, test.calls, calls, name)
			require.Zero(t, time.Since(last), "%s: no wait follows the last attempt", name)
		})
	}
}

func TestRetryWaits(t *testing.T) {
	firsts := map[time.Duration]bool{}
	for range 50 {
		next := Retry{Initial: time.Second, Max: 10 * time.Second}.waits()
		for i, seconds := range []int{1, 2, 4, 8, 10, 10} {
			wait, middle := next(), time.Duration(seconds)*time.Second
			require.GreaterOrEqual(t, wait, middle/2)
			require.LessOrEqual(t, wait, min(middle*3/2, 10*time.Second))
			if i == 0 {
				firsts[wait] = true
			}
		}
	}
	require.Greater(t, len(firsts), 40, "jitter")
	require.LessOrEqual(t, Retry{Max: time.Millisecond}.waits()(), time.Millisecond)
	require.GreaterOrEqual(t, Retry{Initial: time.Hour}.waits()(), time.Hour/2)
	require.Positive(t, Retry{Initial: math.MaxInt64}.waits()())
}

func TestRetryEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		calls, began := 0, time.Now()
		fail := func(context.Context) error { calls++; return errFlaky }
		err := Retry{Initial: time.Hour}.Do(ctx, fail)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.ErrorIs(t, err, errFlaky)
		require.Equal(t, time.Second, time.Since(began))

		require.Equal(t, context.DeadlineExceeded, Retry{}.Do(ctx, fail))
		require.ErrorContains(t, Retry{Attempts: -1}.Do(t.Context(), fail), "negative")
		require.Equal(t, 1, calls)
	})
}

func TestRetryCancelDoesNotLookLikeATimeout(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	err := Retry{}.Do(ctx, func(context.Context) error {
		cancel()
		return context.DeadlineExceeded
	})
	require.ErrorIs(t, err, context.Canceled)
	require.NotErrorIs(t, err, context.DeadlineExceeded)
}

func TestNestedRetriesShareOneBudget(t *testing.T) {
	for _, test := range []struct {
		attempts []int // outermost first
		want     int
	}{{[]int{3, 3}, 3}, {[]int{3, 3, 3}, 3}, {[]int{5, 2}, 5}, {[]int{1, 4}, 4}, {[]int{4, 1}, 4}, {[]int{2, 7, 3}, 7}} {
		for _, wrap := range []string{"layer: %w", "layer: %v"} {
			synctest.Test(t, func(t *testing.T) {
				calls := 0
				var nest func(context.Context, []int) error
				nest = func(ctx context.Context, attempts []int) error {
					if len(attempts) == 0 {
						calls++
						return errFlaky
					}
					return fmt.Errorf(wrap, Retry{Attempts: attempts[0]}.Do(ctx, func(ctx context.Context) error {
						return nest(ctx, attempts[1:])
					}))
				}
				require.ErrorContains(t, nest(t.Context(), test.attempts), errFlaky.Error())
				require.Equal(t, test.want, calls, "%v", test.attempts)
			})
		}
	}
}

func TestIndependentRetriesKeepTheirAttempts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// step fails so often, and returns how often it was tried.
		step := func(ctx context.Context, failures int) (calls int) {
			_ = Retry{}.Do(ctx, func(context.Context) error {
				if calls++; calls <= failures {
					return errFlaky
				}
				return nil
			})
			return calls
		}
		rounds, notYet := 0, errors.New("not yet")
		err := Retry{}.Do(t.Context(), func(ctx context.Context) error {
			rounds++
			require.Equal(t, []int{3, 3, 3, 3}, []int{step(ctx, 2), step(ctx, 2), step(ctx, 9), step(ctx, 2)})
			return notYet
		})
		require.Equal(t, notYet, err)
		require.Equal(t, 3, rounds)
	})
}

type stepError struct{ step int }

func (stepError) Error() string   { return "init failed" }
func (stepError) Transient() bool { return true }

func TestOurOwnErrorsAreToldApartByValue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rounds := 0
		err := Retry{}.Do(t.Context(), func(ctx context.Context) error {
			rounds++
			_ = Retry{}.Do(ctx, func(context.Context) error { return stepError{1} })
			return stepError{2}
		})
		require.Equal(t, stepError{2}, err)
		require.Equal(t, 3, rounds, "the ignored failure has the same text, and must cost nothing")
	})
}

func TestRetryRefusesANilFunction(t *testing.T) {
	require.ErrorContains(t, Retry{}.Do(t.Context(), nil), "needs a context and a function")
}
