// Package pipes connects a Cmd's reader and writers to the command. Package exec
// would do that too, but then waits for them without bound: for a blocked writer,
// and for a daemon that has inherited a pipe.
package pipes

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/procsafe/procsafe/internal/cmdutil"
)

// ErrBlocked is execx.ErrOutputBlocked.
var ErrBlocked = errors.New("execx: output is blocked: a writer did not return in time")

// A Set is the pipes of one run.
type Set struct {
	input     *input
	outputs   []*output
	childEnds []*os.File
	files     []*os.File    // outputs that the caller gave as files
	infos     []fs.FileInfo // of those, since starting the command may close them
}

// IsOSPipe reports whether f comes from os.Pipe, as that of Cmd.StdoutPipe does.
func IsOSPipe(f *os.File) bool { return f != nil && strings.HasPrefix(f.Name(), "|") }

// Connect puts a pipe in the place of each stream of cmd that is not a file.
func (s *Set) Connect(cmd *exec.Cmd) (err error) {
	if _, isFile := cmd.Stdin.(*os.File); !isFile && cmd.Stdin != nil {
		r, w, err := os.Pipe()
		if err != nil {
			return err
		}
		s.input = &input{from: cmd.Stdin, pipe: w, done: make(chan struct{})}
		s.childEnds = append(s.childEnds, r)
		cmd.Stdin = r
	}
	cmd.Stdout, cmd.Stderr = cmdutil.Serialize(cmd.Stdout, cmd.Stderr)
	same := cmdutil.SameWriter(cmd.Stdout, cmd.Stderr)
	if cmd.Stdout, err = s.connectOutput(cmd.Stdout); err != nil {
		return err
	}
	if same {
		cmd.Stderr = cmd.Stdout // one pipe keeps the order
		return nil
	}
	cmd.Stderr, err = s.connectOutput(cmd.Stderr)
	return err
}

func (s *Set) connectOutput(to io.Writer) (io.Writer, error) {
	file, isFile := to.(*os.File)
	if isFile {
		s.files = append(s.files, file)
		if info, err := file.Stat(); err == nil { // else Start fails on it
			s.infos = append(s.infos, info)
		}
	}
	if isFile || to == nil {
		return to, nil
	}
	r, w, err := outputPipe()
	if err != nil {
		return nil, err
	}
	s.outputs = append(s.outputs, &output{pipe: r, to: to, done: make(chan struct{})})
	s.childEnds = append(s.childEnds, w)
	return w, nil
}

// ReadEnds returns this process's ends of the output pipes.
func (s *Set) ReadEnds() (ends []*os.File) {
	for _, o := range s.outputs {
		ends = append(ends, o.pipe)
	}
	return ends
}

// Ended reports whether every output pipe has been closed by all its writers.
func (s *Set) Ended() bool {
	return !slices.ContainsFunc(s.outputs, func(o *output) bool { return !cmdutil.IsClosed(o.done) })
}

// Stalled reports whether an output goes unread because its writer does not return.
func (s *Set) Stalled() bool {
	const usualWrite = 100 * time.Millisecond
	return slices.ContainsFunc(s.outputs, func(o *output) bool {
		o.mu.Lock()
		defer o.mu.Unlock()
		return o.inFlight.size > 0 && time.Since(o.inFlight.began) > usualWrite
	})
}

// Files returns the outputs that the caller gave as files.
func (s *Set) Files() []fs.FileInfo { return s.infos }

// Observe has each output read by a writer of its own too, which never fails or
// blocks. It goes on after the caller's writer has failed. Call it before Start.
func (s *Set) Observe(newObserver func() io.Writer) {
	for _, o := range s.outputs {
		o.observer = newObserver()
	}
}

// A Caller runs the code of a reader or a writer, and recovers from its panic.
type Caller func(code func())

// Start begins to copy. An output calls stop if it has to drop too much.
func (s *Set) Start(stop context.CancelFunc, call Caller) {
	cmdutil.CloseAll(s.childEnds...)
	if s.input != nil {
		go s.input.copy(call)
	}
	for _, o := range s.outputs {
		o.call = call
		go o.copy(stop)
	}
}

// Close undoes Connect, for a command that has not started.
func (s *Set) Close() {
	cmdutil.CloseAll(s.childEnds...)
	if s.input != nil {
		_ = s.input.pipe.Close()
	}
	cmdutil.CloseAll(s.ReadEnds()...)
}

// Finish delivers the output of a tree that has ended, and reports whether
// some process still holds a pipe. Some of errs may be nil.
func (s *Set) Finish(limit time.Duration, stopped func() bool) (held bool, errs []error) {
	d := drain{limit: limit, began: time.Now()}
	for _, o := range s.outputs {
		if !cmdutil.IsClosed(o.done) { // a deadline arms a timer, which wakes a thread
			o.endAfter(d.linger())
		}
	}
	blocked := false
	for _, o := range s.outputs {
		for !cmdutil.ClosedWithin(o.done, drainPoll) && !o.abandonIfLate(d) {
			if d.stopped.IsZero() && stopped() {
				d.stopped = time.Now()
			}
		}
		if o.blocked {
			blocked = true
		} else {
			held, errs = held || o.held || o.abandoned, append(errs, o.err)
		}
	}
	if blocked {
		errs = append(errs, ErrBlocked)
	}
	if s.input != nil {
		errs = append(errs, s.input.finish())
	}
	return held, errs
}

// An input copies the caller's reader to the command.
type input struct {
	from io.Reader
	pipe *os.File
	done chan struct{}
	err  error // belongs to copy until done is closed
}

func (in *input) copy(call Caller) {
	defer in.pipe.Close() // after done, so that a failure is known before the command ends
	defer close(in.done)
	call(in.copyAll)
}

func (in *input) copyAll() {
	buf := buffers.Get().(*buffer)
	defer buffers.Put(buf)
	for {
		n, err := in.from.Read(buf[:])
		if _, err := in.pipe.Write(buf[:n]); err != nil {
			return // a command need not read all of its input
		}
		if err != nil {
			if err != io.EOF {
				in.err = fmt.Errorf("execx: reading Stdin: %w", err)
			}
			return
		}
	}
}

func (in *input) finish() error {
	_ = in.pipe.Close()
	if cmdutil.ClosedWithin(in.done, stdinPatience) {
		return in.err
	}
	return nil
}
