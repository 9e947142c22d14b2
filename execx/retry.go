package execx

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/procsafe/procsafe/internal/cmdutil"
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
//
// Nested calls share one budget, through the context that fn gets. When fn fails
// with the error of a Do inside it, wrapped or quoted, the tries of that Do count as this one's,
// and the next such Do goes on counting from there. So a lasting fault is tried as
// often as the largest Attempts says, not their product. An inner Do always makes
// its first try, and costs nothing if it succeeds or fn ignores its error.
func (r Retry) Do(ctx context.Context, fn func(context.Context) error) error {
	switch {
	case r.Attempts < 0 || r.Initial < 0 || r.Max < 0:
		return errors.New("execx: Retry has a negative field: use zero for the default, or Attempts: 1 for no retry")
	case ctx == nil || fn == nil:
		return errors.New("execx: Retry.Do needs a context and a function")
	}
	outer := enclosingAttempt(ctx)
	tries, err := r.repeat(ctx, outer.alreadySpent(), fn)
	if err != nil {
		outer.gaveUp(err, tries)
	}
	return err
}

// repeat is Do with some tries spent already. It returns how many it has added.
func (r Retry) repeat(ctx context.Context, spent int, fn func(context.Context) error) (tries int, err error) {
	nextWait := r.waits()
	for nestedTries := 0; ctx.Err() == nil; {
		this := &attempt{spent: spent + nestedTries}
		err = fn(context.WithValue(ctx, attemptKey{}, this))
		nested := this.end(err)
		tries, nestedTries = tries+max(1, nested), nestedTries+nested
		if err == nil {
			return tries, nil
		}
		if ctx.Err() != nil {
			break
		}
		usedUp := spent+tries >= cmp.Or(r.Attempts, defaultAttempts)
		if usedUp || r.If != nil && !r.If(err) {
			return tries, err
		}
		cmdutil.ClosedWithin(ctx.Done(), nextWait())
	}
	if errors.Is(err, ctx.Err()) {
		return tries, err
	}
	return tries, also(ctx.Err(), err)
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
