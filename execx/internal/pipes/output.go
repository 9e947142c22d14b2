package pipes

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"
)

// A buffer holds as much as a pipe does by default.
type buffer [64 << 10]byte

var buffers = sync.Pool{New: func() any { return new(buffer) }}

// maxDropped ends a command that writes for ever to a writer that has failed.
// Closing the pipe at once would kill Terraform with its state unsaved.
const maxDropped = 64 << 20

var errNoReturn = errors.New("execx: writing output: the writer has panicked, or ended its goroutine")

// A write is a call of the caller's writer. The zero value stands for none.
type write struct {
	began time.Time
	size  int
}

// An output copies one pipe to the caller's writer.
type output struct {
	pipe     *os.File
	to       io.Writer
	observer io.Writer // may be nil
	call     Caller
	done     chan struct{} // the writer is not used any more

	mu        sync.Mutex
	inFlight  write
	abandoned bool // no further Write may begin

	// These belong to Set.Finish.
	hasDeadline bool
	blocked     bool // a Write was in flight when it was abandoned

	// These belong to copy until done is closed.
	held    bool
	err     error
	dropped int64
}

func (o *output) copy(stop context.CancelFunc) {
	defer o.pipe.Close()
	done := sync.OnceFunc(func() { close(o.done) })
	defer done() // the writer may call runtime.Goexit
	buf := buffers.Get().(*buffer)
	defer buffers.Put(buf)
	var err error
	for err == nil {
		var n int
		n, err = o.pipe.Read(buf[:])
		o.deliver(buf[:n])
		if o.dropped > maxDropped {
			stop()
		}
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		_ = o.pipe.SetReadDeadline(time.Time{})
		var rest []byte
		rest, o.held = readBuffered(o.pipe)
		o.deliver(rest)
	}
	done()
	// A daemon that was spared must not die of SIGPIPE.
	for open := o.held; open; open = err == nil {
		_, err = o.pipe.Read(buf[:])
	}
}

func (o *output) deliver(data []byte) {
	if o.observer != nil {
		_, _ = o.observer.Write(data)
	}
	if o.err != nil || len(data) == 0 {
		o.dropped += int64(len(data))
		return
	}
	if !o.announce(write{began: time.Now(), size: len(data)}) {
		return
	}
	defer o.announce(write{})
	o.err = errNoReturn
	o.call(func() { o.err = writeAll(o.to, data) })
}

func writeAll(to io.Writer, data []byte) error {
	n, err := to.Write(data)
	if err == nil && n < len(data) {
		err = io.ErrShortWrite
	}
	if err != nil {
		return fmt.Errorf("execx: writing output: %w", err)
	}
	return nil
}

// announce records what is in flight, and reports whether it may go ahead.
func (o *output) announce(w write) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.inFlight = w
	return !o.abandoned
}

// endAfter makes copy stop waiting for the end of the pipe after linger. What
// the pipe holds by then is still delivered.
func (o *output) endAfter(linger time.Duration) {
	err := o.pipe.SetReadDeadline(time.Now().Add(linger))
	o.hasDeadline = !errors.Is(err, os.ErrNoDeadline)
}

// abandonIfLate takes the writer away from copy if its time is up.
func (o *output) abandonIfLate(d drain) bool {
	o.mu.Lock()
	w := o.inFlight
	if !o.hasDeadline {
		w.began = d.began // or a daemon that keeps writing would pass for progress
	}
	// Between Writes, a copy whose pipe has a deadline only waits for a CPU.
	o.abandoned = (w.size > 0 || !o.hasDeadline) && time.Now().After(d.deadline(w))
	o.mu.Unlock()
	if !o.abandoned {
		return false
	}
	_ = o.pipe.Close()
	if o.blocked = w.size > 0; !o.blocked {
		<-o.done
	}
	return true
}
