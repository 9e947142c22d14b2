package statelock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/internal/alive"
	"github.com/procsafe/procsafe/internal/cmdutil"
	"github.com/procsafe/procsafe/internal/tf"
	"github.com/procsafe/procsafe/statelock/internal/backend"
	"github.com/procsafe/procsafe/statelock/internal/journal"
	"github.com/procsafe/procsafe/statelock/internal/tooltext"
)

// A launch is a command that is ready to start, from Run or from RunFunc.
type launch struct {
	site
	inherits bool // its processes hold the run's file lock
	run      func(ctx context.Context, hold *alive.Hold, signs *holding) ending
	first    *exec.Cmd // nil for RunFunc
	purpose  purpose

	recorder    *journal.Recorder          // nil unless it is an apply
	process     atomic.Pointer[os.Process] // set if it may wait for the lock
	isPlain     bool                       // execx starts it, and not a function of the caller's
	bound       *binding                   // set if it has to keep its record in the Store fresh
	hasOwnStdin bool                       // the Guard has replaced that of first
}

// A purpose says whose command a launch is.
type purpose int

const (
	callersCommand purpose = iota
	lockProbe              // the Guard's, to see who holds the lock
	checkedPush            // the Guard's, of a state that it has compared with the backend's
)

// abandon closes the pipes of a Cmd that was never started.
func (l *launch) abandon() {
	cmdutil.Abandon(l.first)
	if tool := l.process.Load(); tool != nil {
		_ = tool.Release() // it has ended
	}
}

// subcommand returns "" for a wrapper's argument, which must be
// neither stored nor trusted.
func (l *launch) subcommand() string {
	if backend.IsSubcommand(l.inv.Subcommand) {
		return l.inv.Subcommand
	}
	return ""
}

// hooks are added to the [execx.Options] of the same names.
type hooks struct {
	interrupted <-chan struct{}
	onStart     func(pid int)
	bound       *binding // may be nil
}

// A starter runs the commands of one attempt, one after the other.
type starter func(ctx context.Context, newCmd func() *exec.Cmd, added hooks) (execx.Result, error)

func plainStarter(opts execx.Options) starter {
	return func(ctx context.Context, newCmd func() *exec.Cmd, added hooks) (execx.Result, error) {
		all := opts
		all.Interrupted = cmp.Or(opts.Interrupted, added.interrupted)
		all.OnStart = func(pid int) {
			if added.onStart(pid); opts.OnStart != nil {
				opts.OnStart(pid)
			}
		}
		cmd := newCmd()
		if added.bound != nil {
			var release func()
			all, release = added.bound.apply(ctx, cmd, all)
			defer release()
		}
		return execx.Run(ctx, cmd, all)
	}
}

func commandLaunch(purpose purpose, newCmd func() *exec.Cmd, start starter) (*launch, error) {
	cmd := newCmd()
	if cmd == nil {
		return nil, errors.New("statelock: newCmd returned nil")
	}
	inv, err := tf.FromCmd(cmd)
	if err != nil {
		cmdutil.Abandon(cmd)
		return nil, fmt.Errorf("statelock: %w", err)
	}
	l := &launch{site: site{inv: inv, attr: cloneAttr(cmd.SysProcAttr)}, inherits: alive.Supported, first: cmd}
	l.purpose, l.hasOwnStdin = purpose, purpose == checkedPush
	if inv.Subcommand == l.subcommand() {
		l.tool = cmd.Path
	}
	l.run = func(ctx context.Context, hold *alive.Hold, signs *holding) ending {
		w := &watcher{hold: hold, signs: signs, recorder: l.recorder, events: tooltext.NewApplyScanner(inv)}
		repeated := false
		var interrupted chan struct{}
		if inv.Subcommand == l.subcommand() { // below a wrapper, the line may be an earlier tool's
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
		}, hooks{interrupted, func(pid int) {
			signs.watchProviders(pid, nil)
			if inv.Value("lock-timeout") != "" && l.subcommand() != "" {
				tool, _ := os.FindProcess(pid) // which pins it, where the kernel can
				l.process.Store(tool)
			}
		}, l.bound})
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

func funcLaunch(ws Workspace, run func(context.Context) error, timeout time.Duration) (*launch, error) {
	inv, err := tf.Parse(ws.Dir, ws.Args, ws.Env)
	if err != nil {
		return nil, fmt.Errorf("statelock: %w", err)
	}
	l := &launch{site: site{inv: inv}}
	l.run = func(ctx context.Context, _ *alive.Hold, signs *holding) ending {
		signs.watchProviders(os.Getpid(), &l.target)
		end := runFunc(ctx, run, timeout)
		var progress tooltext.ProgressScanner
		if end.err != nil && signs.wanted() && slices.ContainsFunc(strings.Split(end.err.Error(), "\n"), progress.Line) {
			signs.note()
		}
		return end
	}
	return l, nil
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
	end.found = tooltext.Scan(end.err.Error())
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
