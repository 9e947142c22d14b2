package statelock

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"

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
	*launch
	hold  *alive.Hold
	signs *holding
	heard func() // may be nil

	commands        int
	stop            func()
	started, cutOff bool
	found           tooltext.Findings // of the last that started
}

func (w *watcher) runCommands(ctx context.Context) ending {
	start := w.start
	if start == nil {
		start = w.startPlainly
	}
	defer w.finish() // also on a panic
	result, err := start(ctx, w.nextCommand)
	w.finish()
	end := ending{result: result, err: err, started: w.started}
	if !w.cutOff && !errors.Is(err, execx.ErrOutputBlocked) { // output that was not read to its end proves nothing
		end.found, end.repeated, end.exited = w.found, w.commands > 1, result.ExitCode >= 0
	}
	return end
}

func (w *watcher) startPlainly(ctx context.Context, newCmd func() *exec.Cmd) (execx.Result, error) {
	opts := w.exec
	if w.isTool() && opts.Interrupted == nil { // below a wrapper, the line may be an earlier tool's
		interrupted := make(chan struct{})
		opts.Interrupted, w.heard = interrupted, sync.OnceFunc(func() { close(interrupted) })
	}
	opts.OnStart = func(pid int) {
		w.signs.watchProviders(pid, nil)
		if w.inv.Value("lock-timeout") != "" && w.subcommand() != "" {
			tool, _ := os.FindProcess(pid) // which pins it, where the kernel can
			w.process.Store(tool)
		}
		if w.exec.OnStart != nil {
			w.exec.OnStart(pid)
		}
	}
	return execx.Run(ctx, newCmd(), opts)
}

func (w *watcher) nextCommand() *exec.Cmd {
	cmd := w.first
	if w.commands++; w.commands > 1 {
		cmd = w.newCmd()
	}
	if w.finish(); cmd == nil {
		return nil
	}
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
	events := tooltext.NewApplyScanner(w.inv)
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
