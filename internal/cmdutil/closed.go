package cmdutil

import (
	"context"
	"time"
)

// IsClosed reports whether c is closed, without waiting.
func IsClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// ClosedWithin waits until c is closed or limit has passed, and reports whether it is closed. With
// a context's Done, it is a sleep that a cancel ends.
func ClosedWithin(c <-chan struct{}, limit time.Duration) bool {
	if !IsClosed(c) { // a timer would wake a thread
		select {
		case <-c:
		case <-time.After(limit):
		}
	}
	return IsClosed(c)
}

// UntilClosed returns a context that is also canceled when c, such as
// execx.Options.Kill, is closed: at once if it is already, and never if c is nil.
func UntilClosed(parent context.Context, c <-chan struct{}) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(parent)
	if IsClosed(c) {
		cancel()
	} else if c != nil {
		go func() {
			select {
			case <-c:
				cancel()
			case <-ctx.Done():
			}
		}()
	}
	return ctx, cancel
}
