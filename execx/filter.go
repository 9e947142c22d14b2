package execx

import (
	"io/fs"
	"sync"
	"sync/atomic"
	"time"
)

// A filter is a stream transformation that holds some bytes back. Before each
// call of the caller's code, write asks closed, and gives up if it says so.
type filter interface {
	write(p []byte, closed *atomic.Bool) error
	flush() error
}

// A filterWriter makes a filter safe for concurrent use. Its Close waits only
// briefly for a Write, or a deferred Close would hang after ErrOutputBlocked.
type filterWriter struct {
	filter filter
	closed atomic.Bool
	mu     sync.Mutex
	ended  atomic.Bool // a Close has flushed, or has given that up
	err    error       // the first
}

func (w *filterWriter) Write(p []byte) (int, error) {
	if w.closed.Load() {
		return 0, fs.ErrClosed
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.err == nil {
		w.err = w.filter.write(p, &w.closed)
	}
	if w.err != nil {
		return 0, w.err
	}
	return len(p), nil
}

func (w *filterWriter) Close() error {
	w.closed.Store(true)
	for began := time.Now(); !w.mu.TryLock(); time.Sleep(closePoll) {
		if time.Since(began) > closePatience {
			w.ended.Store(true)
			return ErrOutputBlocked
		}
	}
	defer w.mu.Unlock()
	if !w.ended.Swap(true) && w.err == nil {
		w.err = w.filter.flush()
	}
	return w.err
}
