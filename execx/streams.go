package execx

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"reflect"
	"sync"
	"time"
	"unsafe"
)

const (
	defaultDrain = 5 * time.Second
	// stoppedDrain is shorter, since whoever stops a run is waiting for it.
	stoppedDrain = time.Second
	// maxLinger bounds the wait for the end of a pipe that a daemon holds.
	maxLinger = 500 * time.Millisecond
	// stdinPatience lets a reader that is not blocked finish its last Read, so
	// that the caller can use it again.
	stdinPatience = 20 * time.Millisecond
)

// streams connects the Cmd's reader and writers to pipes. Package exec would
// do it too, but then waits for them without bound.
type streams struct {
	input     *input
	outputs   []*output
	childEnds []*os.File
}

// connect puts a pipe in the place of each stream of cmd that is not a file.
func (s *streams) connect(cmd *exec.Cmd) (err error) {
	if _, isFile := cmd.Stdin.(*os.File); !isFile && cmd.Stdin != nil {
		r, w, err := os.Pipe()
		if err != nil {
			return err
		}
		s.input = &input{from: cmd.Stdin, pipe: w, failed: make(chan error, 1), done: make(chan struct{})}
		s.childEnds = append(s.childEnds, r)
		cmd.Stdin = r
	}
	same, unsure := compareWriters(cmd.Stdout, cmd.Stderr)
	if cmd.Stdout, err = s.connectOutput(cmd.Stdout); err != nil {
		return err
	}
	if same {
		cmd.Stderr = cmd.Stdout // one pipe keeps the order
		return nil
	}
	if cmd.Stderr, err = s.connectOutput(cmd.Stderr); err != nil {
		return err
	}
	if unsure {
		s.outputs[1].turn = s.outputs[0].turn
	}
	return nil
}

func (s *streams) connectOutput(to io.Writer) (io.Writer, error) {
	if _, isFile := to.(*os.File); isFile || to == nil {
		return to, nil
	}
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	s.outputs = append(s.outputs, &output{pipe: r, to: to, turn: new(sync.Mutex), done: make(chan struct{})})
	s.childEnds = append(s.childEnds, w)
	return w, nil
}

// compareWriters reports whether a and b are one writer, or may be.
func compareWriters(a, b io.Writer) (same, unsure bool) {
	if a == nil || reflect.TypeOf(a) != reflect.TypeOf(b) {
		return false, false
	}
	if reflect.ValueOf(a).Comparable() {
		return a == b, false
	}
	// == would panic, as on a func. Copies of one interface value still agree
	// word for word.
	same = *(*[2]unsafe.Pointer)(unsafe.Pointer(&a)) == *(*[2]unsafe.Pointer)(unsafe.Pointer(&b))
	return same, !same
}

// start begins to copy. An output calls stop if it has to drop too much.
func (s *streams) start(stop context.CancelFunc) {
	closeFiles(s.childEnds)
	if s.input != nil {
		go s.input.copy()
	}
	for _, o := range s.outputs {
		go o.copy(stop)
	}
}

// close undoes connect, for a command that has not started.
func (s *streams) close() {
	closeFiles(s.childEnds)
	if s.input != nil {
		_ = s.input.pipe.Close()
	}
	for _, o := range s.outputs {
		_ = o.pipe.Close()
	}
}

// finish delivers the output of a tree that has ended, and reports whether
// some process still holds a pipe.
func (s *streams) finish(ctx context.Context, drain time.Duration) (held bool, err error) {
	if len(s.outputs) > 0 {
		linger := maxLinger
		if drain != 0 {
			linger = min(linger, drain/2)
		}
		for _, o := range s.outputs {
			o.endAfter(linger)
		}
		s.awaitOutputs(ctx, drain)
	}
	for _, o := range s.outputs {
		outputHeld, outputErr := o.finish()
		held = held || outputHeld
		if err != ErrOutputBlocked || outputErr != ErrOutputBlocked { //nolint:errorlint // only the bare error repeats itself
			err = also(err, outputErr)
		}
	}
	if s.input != nil {
		err = also(err, s.input.finish())
	}
	return held, err
}

func (s *streams) awaitOutputs(ctx context.Context, drain time.Duration) {
	var stopped <-chan struct{}
	if drain == 0 {
		drain, stopped = defaultDrain, ctx.Done()
	}
	deadline := time.Now().Add(drain)
	limit := time.NewTimer(drain)
	defer limit.Stop()
	for pending := s.outputs; len(pending) > 0; {
		select {
		case <-pending[0].done:
			pending = pending[1:]
		case <-stopped:
			stopped = nil
			limit.Reset(min(stoppedDrain, time.Until(deadline)))
		case <-limit.C:
			return
		}
	}
}

func closeFiles(files []*os.File) {
	for _, f := range files {
		_ = f.Close()
	}
}

// An input copies the caller's reader to the command.
type input struct {
	from   io.Reader
	pipe   *os.File
	failed chan error
	done   chan struct{}
}

func (in *input) copy() {
	defer close(in.done)
	defer in.pipe.Close()
	buf := buffers.Get().(*buffer)
	defer buffers.Put(buf)
	for {
		n, err := in.from.Read(buf[:])
		if _, err := in.pipe.Write(buf[:n]); err != nil {
			return // a command need not read all of its input
		}
		if err != nil {
			if err != io.EOF {
				in.failed <- fmt.Errorf("execx: reading Stdin: %w", err)
			}
			return
		}
	}
}

func (in *input) finish() error {
	_ = in.pipe.Close()
	select {
	case <-in.done:
	case <-time.After(stdinPatience):
	}
	select {
	case err := <-in.failed:
		return err
	default:
		return nil
	}
}
