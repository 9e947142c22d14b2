package statelock

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"time"

	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/internal/cmdutil"
	"github.com/procsafe/procsafe/internal/tfcli"
	"github.com/procsafe/procsafe/statelock/internal/backend"
	"github.com/procsafe/procsafe/statelock/internal/journal"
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
	run      func(ctx context.Context, runLock *os.File) ending
}

// command returns the subcommand, or "" for a wrapper's argument, which must be
// neither stored nor trusted.
func (l *launch) command() string {
	if backend.IsSubcommand(l.inv.Subcommand) {
		return l.inv.Subcommand
	}
	return ""
}

func commandLaunch(cmd *exec.Cmd, opts execx.Options) (*launch, error) {
	if cmd == nil {
		return nil, errors.New("statelock: newCmd returned nil")
	}
	inv, err := tfcli.FromCmd(cmd)
	if err != nil {
		return nil, fmt.Errorf("statelock: %w", err)
	}
	l := &launch{inv: inv, attr: cloneAttr(cmd.SysProcAttr), inherits: journal.CanInherit}
	if inv.Subcommand == l.command() {
		l.tool = cmd.Path
	}
	l.run = func(ctx context.Context, runLock *os.File) ending { return runCommand(ctx, cmd, runLock, opts) }
	return l, nil
}

func runCommand(ctx context.Context, cmd *exec.Cmd, runLock *os.File, opts execx.Options) ending {
	var stdout, stderr lockerr.Scanner
	outLines := execx.Lines(maxLine, func(line string, _ bool) { stdout.Line(line) })
	errLines := execx.Lines(maxLine, func(line string, _ bool) { stderr.Line(line) })
	untap, err := cmdutil.Tap(cmd, outLines, errLines)
	if err != nil {
		return ending{result: notStarted, err: fmt.Errorf("statelock: %w", err)}
	}
	defer untap()
	if runLock != nil {
		cmd.ExtraFiles = append(slices.Clip(cmd.ExtraFiles), runLock)
	}
	result, err := execx.Run(ctx, cmd, opts)
	end := ending{result: result, err: err, started: cmd.Process != nil}
	if errors.Join(outLines.Close(), errLines.Close()) != nil || errors.Is(err, execx.ErrOutputBlocked) {
		return end // the output was not read to its end, so it proves nothing
	}
	end.exited = result.ExitCode >= 0
	end.found = lockerr.Merge(stdout.Findings(), stderr.Findings())
	return end
}

func funcLaunch(ws Workspace, run func(context.Context) error, timeout time.Duration) (*launch, error) {
	inv, err := tfcli.Parse(ws.Dir, ws.Args, ws.Env)
	if err != nil {
		return nil, fmt.Errorf("statelock: %w", err)
	}
	return &launch{inv: inv, run: func(ctx context.Context, _ *os.File) ending { return runFunc(ctx, run, timeout) }}, nil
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
