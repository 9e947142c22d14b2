// Package pace is how a run, and what works beside it, wait. Every wait here has an end: a disk or a
// store that hangs must not hold the tool up.
package pace

import (
	"context"
	"math"
	"sync"
	"sync/atomic"
	"time"
)

// Forever leaves the end of a wait to its context.
const Forever time.Duration = math.MaxInt64

// Sleep reports whether ctx goes on, after so long or at its end.
func Sleep(ctx context.Context, d time.Duration) bool { return Signal(nil).Await(ctx, d) }

// Call returns at the end of ctx, with its cause, even if call does not heed that.
func Call[T any](ctx context.Context, call func() (T, error)) (T, error) {
	var value, nothing T
	failure := make(chan error, 1)
	go func() {
		var err error
		value, err = call()
		failure <- err
	}()
	select {
	case err := <-failure:
		if err == nil || ctx.Err() == nil {
			return value, err
		}
	case <-ctx.Done():
	}
	return nothing, context.Cause(ctx)
}

// A Signal says that there is work. Those that are sent before anyone has looked count as one.
type Signal chan struct{}

// NewSignal returns one that has not been sent.
func NewSignal() Signal { return make(Signal, 1) }

// Send never waits.
func (s Signal) Send() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Await is [Sleep] that the signal cuts short.
func (s Signal) Await(ctx context.Context, limit time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-s:
	case <-time.After(limit):
	}
	return ctx.Err() == nil
}

// A Backlog is what a writer beside the tool has yet to put on record. Output is held back for that, so
// that what a person has seen survives a kill. The Signal wakes the writer.
type Backlog struct {
	Signal
	isBehind atomic.Bool

	mu      sync.Mutex
	written chan struct{} // closed once the writer is done with all that is in it now
}

// NewBacklog returns an empty one.
func NewBacklog() *Backlog { return &Backlog{Signal: NewSignal(), written: make(chan struct{})} }

// Take is for the writer, before it looks at what there is to write. It calls done afterwards, even if it has failed.
func (b *Backlog) Take() (done func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	taken := b.written
	b.written = make(chan struct{})
	return func() { close(taken) }
}

// Drain wakes the writer, and waits until that is done. One that has outlasted patience is not waited for again.
func (b *Backlog) Drain(patience time.Duration) {
	b.mu.Lock()
	written := b.written
	b.mu.Unlock()
	if b.Send(); b.isBehind.Load() {
		return
	}
	select {
	case <-written:
	case <-time.After(patience):
		b.isBehind.Store(true)
	}
}
