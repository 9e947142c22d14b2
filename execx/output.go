package execx

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

// A buffer holds as much as a pipe does by default.
type buffer [64 << 10]byte

var buffers = sync.Pool{New: func() any { return new(buffer) }}

// maxDropped ends a command that writes for ever to a writer that has failed.
// Closing the pipe at once would kill Terraform with its state unsaved.
const maxDropped = 64 << 20

// The states of an output.
const (
	reading int32 = iota
	writing
	abandoned
)

// An output copies one pipe to the caller's writer.
type output struct {
	pipe *os.File
	to   io.Writer
	turn *sync.Mutex // shared by outputs whose writers may be the same

	state       atomic.Int32
	hasDeadline bool
	done        chan struct{} // the writer is not used any more

	// These belong to copy until done is closed.
	held    bool
	err     error
	dropped int64
}

func (o *output) copy(stop context.CancelFunc) {
	defer o.pipe.Close()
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
	close(o.done)
	// A daemon that was spared must not die of SIGPIPE.
	for open := o.held; open; open = err == nil {
		_, err = o.pipe.Read(buf[:])
	}
}

func (o *output) deliver(data []byte) {
	if o.err != nil || len(data) == 0 {
		o.dropped += int64(len(data))
		return
	}
	o.turn.Lock()
	defer o.turn.Unlock()
	if !o.state.CompareAndSwap(reading, writing) {
		return
	}
	defer o.state.CompareAndSwap(writing, reading)
	n, err := o.to.Write(data)
	if err == nil && n < len(data) {
		err = io.ErrShortWrite
	}
	if err != nil {
		o.err = fmt.Errorf("execx: writing output: %w", err)
	}
}

// endAfter makes copy stop waiting for the end of the pipe after linger. What
// the pipe holds by then is still delivered.
func (o *output) endAfter(linger time.Duration) {
	err := o.pipe.SetReadDeadline(time.Now().Add(linger))
	o.hasDeadline = !errors.Is(err, os.ErrNoDeadline)
}

// finish takes the writer away from copy, whose time is up.
func (o *output) finish() (held bool, err error) {
	// Unless a writer has the turn, copy is merely waiting for a CPU.
	for o.hasDeadline && !isClosed(o.done) && o.turn.TryLock() {
		o.turn.Unlock()
		time.Sleep(minPoll)
	}
	if isClosed(o.done) {
		return o.held, o.err
	}
	idle := o.state.Swap(abandoned) == reading && !o.hasDeadline
	_ = o.pipe.Close()
	if idle {
		<-o.done
		return true, o.err
	}
	return false, ErrOutputBlocked
}
