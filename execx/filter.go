package execx

import (
	"io/fs"
	"sync"
	"sync/atomic"
)

// A filter is a stream transformation that holds some bytes back.
type filter interface {
	write(p []byte) error
	flush() error
}

// A filterWriter makes a filter safe for concurrent use. Its Close does not
// wait for a Write, or a deferred Close would hang after ErrOutputBlocked.
type filterWriter struct {
	filter  filter
	closed  atomic.Bool
	mu      sync.Mutex
	flushed bool
	err     error // the first
}

func (w *filterWriter) Write(p []byte) (int, error) {
	if w.closed.Load() {
		return 0, fs.ErrClosed
	}
	err := w.write(p)
	if w.closed.Load() {
		_ = w.Close() // for the one that found this Write in flight
	}
	if err != nil {
		return 0, err
	}
	return len(p), nil
}

func (w *filterWriter) write(p []byte) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.flushed {
		return fs.ErrClosed
	}
	if w.err == nil {
		w.err = w.filter.write(p)
	}
	return w.err
}

func (w *filterWriter) Close() error {
	w.closed.Store(true)
	if !w.mu.TryLock() {
		return ErrOutputBlocked
	}
	defer w.mu.Unlock()
	if !w.flushed && w.err == nil {
		w.err = w.filter.flush()
	}
	w.flushed = true
	return w.err
}
