package statelock

import (
	"errors"
	"fmt"
	"io"
	"os/exec"

	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/internal/alive"
	"github.com/procsafe/procsafe/internal/cmdutil"
	"github.com/procsafe/procsafe/internal/tf"
	"github.com/procsafe/procsafe/statelock/internal/journal"
	"github.com/procsafe/procsafe/statelock/internal/tooltext"
)

// maxLine is far more than a lock error in -json output needs.
const maxLine = 256 << 10

// A watcher gives each command of an attempt the run's lock, and reads its output.
type watcher struct {
	hold  *alive.Hold
	signs *holding
	cmd   *exec.Cmd
	stop  func()
	heard func() // may be nil

	recorder *journal.Recorder     // may be nil
	events   tooltext.ApplyScanner // of which each stream gets a copy

	started, cutOff bool
	found           tooltext.Findings // of the last that started
}

func (w *watcher) watch(cmd *exec.Cmd) *exec.Cmd {
	if w.finish(); cmd == nil {
		return nil
	}
	w.cmd = cmd
	var stdout, stderr tooltext.Scanner
	outLines, errLines := w.reading(&stdout), w.reading(&stderr)
	untap, err := cmdutil.Tap(cmd, w.listening(outLines), w.listening(errLines))
	if err != nil {
		cmd.Err = fmt.Errorf("statelock: %w", err) // so that it cannot start
		return cmd
	}
	restore := alive.Pass(cmd, w.hold)
	w.stop = func() {
		restore()
		untap()
		if errors.Join(outLines.Close(), errLines.Close()) != nil {
			w.cutOff = true
		} else if cmd.Process != nil {
			earlier := w.found // what an earlier start has done stays done
			w.found = tooltext.Merge(stdout.Findings(), stderr.Findings())
			w.found.LockInDoubt = w.found.LockInDoubt || earlier.LockInDoubt
			w.found.AskedToCopy = w.found.AskedToCopy || earlier.AskedToCopy
		}
		w.started = w.started || cmd.Process != nil
	}
	return cmd
}

// reading returns the writer for one stream.
func (w *watcher) reading(scanner *tooltext.Scanner) io.WriteCloser {
	var progress tooltext.ProgressScanner
	events := w.events
	return recorded{recorder: w.recorder, WriteCloser: execx.Lines(maxLine, func(line string, _ bool) {
		scanner.Line(line)
		if w.signs.wanted() && progress.Line(line) {
			w.signs.note()
		}
		if w.signs != nil && tooltext.ShowsError(line) {
			w.signs.failing.Store(true)
		}
		if w.recorder == nil {
			return
		}
		if event, found := events.Line(line); found {
			w.recorder.Add(event)
		}
	})}
}

// recorded has the events of each piece of output written before that is passed on.
type recorded struct {
	io.WriteCloser
	recorder *journal.Recorder
}

func (r recorded) Write(output []byte) (int, error) {
	defer r.recorder.Write()
	return r.WriteCloser.Write(output)
}

// listening adds a listener for the tool's interrupt. On a terminal, execx does
// not see the output.
func (w *watcher) listening(lines io.Writer) io.Writer {
	if w.heard == nil {
		return lines
	}
	return io.MultiWriter(&tf.InterruptListener{Heard: w.heard}, lines)
}

func (w *watcher) finish() {
	if w.stop != nil {
		w.stop()
		w.stop = nil
	}
}
