package cmdutil

import "context"

// IsClosed reports whether c is closed, without waiting.
func IsClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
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
