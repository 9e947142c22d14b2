package cmdutil

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"reflect"
	"sync"
)

// Tap makes stdout and stderr see cmd's output too. Either may be nil, which
// leaves that stream alone. They are called from different goroutines, so one
// observer for both must lock. If cmd has one writer for both streams, they stay
// one stream, in order, and only one observer sees it: stderr, unless nil.
//
// On Linux a stream that is a terminal stays one for the command, since
// Terraform wraps its lines to a terminal's width.
//
// Call untap once the command has ended, or has failed to start, and before
// reading the observers.
func Tap(cmd *exec.Cmd, stdout, stderr io.Writer) (untap func(), err error) {
	return TapEdited(cmd, stdout, stderr, nil)
}

// TapEdited is [Tap] with a filter, unless edit is nil, between the command and
// its stdout. edit is given the writer to pass output on to. The observers see
// what the command wrote.
func TapEdited(cmd *exec.Cmd, stdout, stderr io.Writer, edit func(io.Writer) io.Writer) (untap func(), err error) {
	unedited := func(to io.Writer) io.Writer { return to }
	if edit == nil {
		edit = unedited
	}
	savedOut, savedErr := cmd.Stdout, cmd.Stderr
	var opened []io.Closer
	untap = func() {
		cmd.Stdout, cmd.Stderr = savedOut, savedErr
		for _, closer := range opened {
			_ = closer.Close() // the command's own result says more
		}
	}
	tee := func(target *io.Writer, observer io.Writer, edit func(io.Writer) io.Writer) error {
		if observer == nil {
			return nil
		}
		if *target == nil {
			*target = observer
			return nil
		}
		if file, ok := (*target).(*os.File); ok {
			if tty, relay, ok := watchTerminal(file, observer, edit(file)); ok {
				*target, opened = tty, append(opened, relay)
				return nil
			}
			// Start closes the write end of a StdoutPipe, which the tee still needs.
			duplicated, err := Duplicate(file)
			if err != nil {
				return fmt.Errorf("using the command's output file: %w", err)
			}
			*target, opened = duplicated, append(opened, duplicated)
		}
		*target = io.MultiWriter(observer, edit(*target))
		return nil
	}

	cmd.Stdout, cmd.Stderr = Serialize(savedOut, savedErr)
	if SameWriter(savedOut, savedErr) {
		if stderr == nil {
			stderr = stdout
		}
		err = tee(&cmd.Stderr, stderr, edit)
		cmd.Stdout = cmd.Stderr
	} else if err = tee(&cmd.Stdout, stdout, edit); err == nil {
		err = tee(&cmd.Stderr, stderr, unedited)
	}
	if err != nil {
		untap()
		return nil, err
	}
	return untap, nil
}

// SameWriter reports whether a and b are one non-nil writer, as far as == can
// tell. See [Serialize] for the others.
func SameWriter(a, b io.Writer) bool {
	return a != nil && reflect.ValueOf(a).Comparable() && a == b
}

// Serialize puts a and b behind one mutex if they may be one writer that ==
// cannot compare, such as a func. It returns any others as they are.
func Serialize(a, b io.Writer) (io.Writer, io.Writer) {
	if a == nil || reflect.TypeOf(a) != reflect.TypeOf(b) || reflect.ValueOf(a).Comparable() {
		return a, b
	}
	mu := new(sync.Mutex)
	return &lockedWriter{mu, a}, &lockedWriter{mu, b}
}

type lockedWriter struct {
	mu *sync.Mutex
	to io.Writer
}

func (w *lockedWriter) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.to.Write(p)
}
