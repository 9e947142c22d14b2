package execx

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"time"

	"github.com/procsafe/procsafe/internal/cmdutil"
)

// stdinPatience lets a reader that is not blocked finish its last Read, so that
// the caller can use it again.
const stdinPatience = 20 * time.Millisecond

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

func (s *streams) connectOutput(to io.Writer) (io.Writer, error) {
	if _, isFile := to.(*os.File); isFile || to == nil {
		return to, nil
	}
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	s.outputs = append(s.outputs, &output{pipe: r, to: to, done: make(chan struct{})})
	s.childEnds = append(s.childEnds, w)
	return w, nil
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
func (s *streams) finish(limit time.Duration, stopped func() bool) (held bool, err error) {
	d := drain{limit: limit, began: time.Now()}
	for _, o := range s.outputs {
		o.endAfter(d.linger())
	}
	blocked := false
	for _, o := range s.outputs {
		for !o.await(maxPoll) && !o.abandonIfLate(d) {
			if d.stopped.IsZero() && stopped() {
				d.stopped = time.Now()
			}
		}
		if o.blocked {
			blocked = true
		} else {
			held, err = held || o.held || o.abandoned, also(err, o.err)
		}
	}
	if blocked {
		err = also(err, ErrOutputBlocked)
	}
	if s.input != nil {
		err = also(err, s.input.finish())
	}
	return held, err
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
