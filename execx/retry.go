package execx

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v4"
)

// Retry repeats an operation with jittered exponential back-off. The zero value
// makes three attempts. One value can serve many goroutines.
type Retry struct {
	// Attempts is the most calls to make, counting the first. Zero means 3.
	Attempts int

	// Initial is the first wait, and each later one is twice as long, up to Max.
	// Jitter moves a wait by up to half its length, but never above Max. Zero
	// means 500 ms for Initial, and for Max 30 seconds or Initial if that is more.
	Initial, Max time.Duration

	// If reports whether an error is worth another attempt. Nil means every
	// error here; a package that takes a Retry then applies its own rules.
	If func(error) bool
}

const defaultAttempts = 3

// Do calls fn until it succeeds, If refuses its error or the attempts are used
// up, and returns the last error as it is. Once ctx has ended there is no
// further call, and the error matches both the context's and the last one.
func (r Retry) Do(ctx context.Context, fn func(context.Context) error) error {
	if r.Attempts < 0 || r.Initial < 0 || r.Max < 0 {
		return errors.New("execx: Retry has a negative field: use zero for the default, or Attempts: 1 for no retry")
	}
	nextWait := r.waits()
	var err error
	for left := cmp.Or(r.Attempts, defaultAttempts); ctx.Err() == nil; {
		if err = fn(ctx); err == nil {
			return nil
		}
		if ctx.Err() != nil {
			break
		}
		if left--; left == 0 || r.If != nil && !r.If(err) {
			return err
		}
		select {
		case <-time.After(nextWait()):
		case <-ctx.Done():
		}
	}
	if errors.Is(err, ctx.Err()) {
		return err
	}
	return also(ctx.Err(), err)
}

// waits returns a function that yields one wait after another.
func (r Retry) waits() func() time.Duration {
	const longest = 1 << 61 // leaves room for jitter
	initial := cmp.Or(r.Initial, defaultInitialWait)
	limit := min(cmp.Or(r.Max, max(defaultMaxWait, initial)), longest)
	waits := backoff.NewExponentialBackOff(
		backoff.WithInitialInterval(min(initial, limit)),
		backoff.WithMaxInterval(limit),
		backoff.WithMultiplier(2),
		backoff.WithMaxElapsedTime(0),
	)
	return func() time.Duration { return min(waits.NextBackOff(), limit) }
}
