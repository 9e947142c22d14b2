package statelock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/internal/alive"
	"github.com/procsafe/procsafe/internal/cmdutil"
	"github.com/procsafe/procsafe/internal/tfcli"
	"github.com/procsafe/procsafe/internal/tfdiag"
	"github.com/procsafe/procsafe/statelock/internal/backend"
	"github.com/procsafe/procsafe/statelock/internal/lockerr"
)

// maxLine is far more than a lock error in -json output needs.
const maxLine = 256 << 10

// A launch is a command that is ready to start, from Run or from RunFunc.
type launch struct {
	inv      tfcli.Invocation
	tool     string // its path, or "" if that is not known
	attr     *syscall.SysProcAttr
	inherits bool // its processes hold the run's file lock
	run      func(ctx context.Context, hold *alive.Hold) ending
	first    *exec.Cmd // nil for RunFunc
	isProbe  bool      // it only shows who holds the lock
}

// abandon closes the pipes of a Cmd that was never started.
func (l *launch) abandon() { cmdutil.Abandon(l.first) }

// command returns the subcommand, or "" for a wrapper's argument, which must be
// neither stored nor trusted.
func (l *launch) command() string {
	if backend.IsSubcommand(l.inv.Subcommand) {
		return l.inv.Subcommand
	}
	return ""
}

// A starter runs the commands of one attempt, one after the other. interrupted is
// for [execx.Options.Interrupted].
type starter func(ctx context.Context, newCmd func() *exec.Cmd, interrupted <-chan struct{}) (execx.Result, error)

func plainStarter(opts execx.Options) starter {
	return func(ctx context.Context, newCmd func() *exec.Cmd, interrupted <-chan struct{}) (execx.Result, error) {
		opts := opts
		opts.Interrupted = cmp.Or(opts.Interrupted, interrupted)
		return execx.Run(ctx, newCmd(), opts)
	}
}

func commandLaunch(newCmd func() *exec.Cmd, start starter) (*launch, error) {
	cmd := newCmd()
	if cmd == nil {
		return nil, errors.New("statelock: newCmd returned nil")
	}
	inv, err := tfcli.FromCmd(cmd)
	if err != nil {
		cmdutil.Abandon(cmd)
		return nil, fmt.Errorf("statelock: %w", err)
	}
	l := &launch{inv: inv, attr: cloneAttr(cmd.SysProcAttr), inherits: alive.Supported, first: cmd}
	if inv.Subcommand == l.command() {
		l.tool = cmd.Path
	}
	l.run = func(ctx context.Context, hold *alive.Hold) ending {
		w, repeated := &watcher{hold: hold}, false
		var interrupted chan struct{}
		if inv.Subcommand == l.command() { // below a wrapper, the line may be an earlier tool's
			interrupted = make(chan struct{})
			w.heard = sync.OnceFunc(func() { close(interrupted) })
		}
		defer w.finish() // also on a panic
		result, err := start(ctx, func() *exec.Cmd {
			if w.cmd == nil {
				return w.watch(cmd)
			}
			repeated = true
			return w.watch(newCmd())
		}, interrupted)
		w.finish()
		// Output that was not read to its end proves nothing.
		if w.cutOff || errors.Is(err, execx.ErrOutputBlocked) {
			return ending{result: result, err: err, started: w.started}
		}
		return ending{
			result: result, err: err, found: w.found,
			started: w.started, repeated: repeated, exited: result.ExitCode >= 0,
		}
	}
	return l, nil
}

// A watcher gives each command of an attempt the run's lock, and reads its output.
type watcher struct {
	hold  *alive.Hold
	cmd   *exec.Cmd
	stop  func()
	heard func() // may be nil

	started, cutOff bool
	found           lockerr.Findings // of the last that started
}

func (w *watcher) watch(cmd *exec.Cmd) *exec.Cmd {
	if w.finish(); cmd == nil {
		return nil
	}
	w.cmd = cmd
	var stdout, stderr lockerr.Scanner
	outLines := execx.Lines(maxLine, func(line string, _ bool) { stdout.Line(line) })
	errLines := execx.Lines(maxLine, func(line string, _ bool) { stderr.Line(line) })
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
			inDoubt := w.found.LockInDoubt
			w.found = lockerr.Merge(stdout.Findings(), stderr.Findings())
			w.found.LockInDoubt = w.found.LockInDoubt || inDoubt
		}
		w.started = w.started || cmd.Process != nil
	}
	return cmd
}

// listening adds a listener for the tool's interrupt. On a terminal, execx does
// not see the output.
func (w *watcher) listening(lines io.Writer) io.Writer {
	if w.heard == nil {
		return lines
	}
	return io.MultiWriter(&tfdiag.InterruptListener{Heard: w.heard}, lines)
}

func (w *watcher) finish() {
	if w.stop != nil {
		w.stop()
		w.stop = nil
	}
}

func funcLaunch(ws Workspace, run func(context.Context) error, timeout time.Duration) (*launch, error) {
	inv, err := tfcli.Parse(ws.Dir, ws.Args, ws.Env)
	if err != nil {
		return nil, fmt.Errorf("statelock: %w", err)
	}
	return &launch{inv: inv, run: func(ctx context.Context, _ *alive.Hold) ending { return runFunc(ctx, run, timeout) }}, nil
}

func runFunc(ctx context.Context, run func(context.Context) error, timeout time.Duration) ending {
	if timeout != 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	start := time.Now()
	end := ending{err: run(ctx), started: true, exited: true}
	end.result.Duration = time.Since(start)
	if end.err == nil {
		return end
	}
	end.found = lockerr.Scan(end.err.Error())
	end.result.ExitCode = -1
	end.result.TimedOut = errors.Is(ctx.Err(), context.DeadlineExceeded)
	end.result.Canceled = errors.Is(ctx.Err(), context.Canceled)
	if exit := (*exec.ExitError)(nil); errors.As(end.err, &exit) {
		end.result.ExitCode = exit.ExitCode()
		end.exited = exit.ExitCode() >= 0
	} else {
		end.exited = end.found.LockFailed || end.found.ReleaseFailed
	}
	return end
}

func cloneAttr(attr *syscall.SysProcAttr) *syscall.SysProcAttr {
	if attr == nil {
		return nil
	}
	clone := *attr
	return &clone
}
