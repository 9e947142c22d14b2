package statelock

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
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

// A job is what a call runs, and may start several times.
type job struct {
	purpose purpose
	newCmd  func() *exec.Cmd
	start   starter // nil means execx

	// RunFunc has these in place of the two above.
	ws       Workspace
	function func(context.Context) error
}

// A starter runs the commands of one attempt, one after the other.
type starter func(ctx context.Context, newCmd func() *exec.Cmd) (execx.Result, error)

// A launch is a job that is ready to start once.
type launch struct {
	job
	site
	first *exec.Cmd // nil for RunFunc
	exec  execx.Options

	recorder    *journal.Recorder          // nil unless it is an apply
	process     atomic.Pointer[os.Process] // set if it may wait for the lock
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

// prepare reads the job's next command.
func (j job) prepare(opts execx.Options) (l *launch, err error) {
	l = &launch{job: j, exec: opts, hasOwnStdin: j.purpose == checkedPush}
	if j.function != nil {
		l.inv, err = tf.Parse(j.ws.Dir, j.ws.Args, j.ws.Env)
	} else if l.first = j.newCmd(); l.first == nil {
		err = errors.New("newCmd returned nil")
	} else {
		l.inv, err = tf.FromCmd(l.first)
		if l.attr = cloneAttr(l.first.SysProcAttr); l.isTool() {
			l.tool = l.first.Path
		}
	}
	if err != nil {
		l.abandon()
		return nil, fmt.Errorf("statelock: %w", err)
	}
	return l, nil
}

// isTool is false for a wrapper, such as sh -c.
func (l *launch) isTool() bool { return l.inv.Subcommand == l.subcommand() }

// run starts the tool, which inherits hold where it can, and waits for its end.
func (l *launch) run(ctx context.Context, hold *alive.Hold, signs *holding) ending {
	if l.first != nil {
		return (&watcher{launch: l, hold: hold, signs: signs}).runCommands(ctx)
	}
	signs.watchProviders(os.Getpid(), &l.target)
	end := runFunc(ctx, l.function, l.exec.Timeout)
	var progress tooltext.ProgressScanner
	if end.err != nil && signs.wanted() && slices.ContainsFunc(strings.Split(end.err.Error(), "\n"), progress.Line) {
		signs.note()
	}
	return end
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
