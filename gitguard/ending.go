package gitguard

import (
	"context"
	"errors"
	"io/fs"
	"os/exec"

	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/gitguard/internal/runlog"
	"github.com/procsafe/procsafe/internal/alive"
	"github.com/procsafe/procsafe/internal/cmdutil"
	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/internal/gitfail"
)

// An ending is how a command went.
type ending struct {
	execx.Result
	err     *Error
	unclean bool // it may have left files behind
	outcome runlog.Outcome
	broke   bool // it gave up on some files of the work tree
}

// execute runs the command, whose processes inherit holds. Its error means that the command could not be tried.
func (in invocation) execute(ctx context.Context, holds ...*alive.Hold) (ending, error) {
	stderr := execx.NewCapture(stderrLimit)
	untap, err := cmdutil.Tap(in.cmd, nil, stderr)
	if err != nil {
		return ending{}, err
	}
	defer alive.Pass(in.cmd, holds...)()
	result, err := execx.Run(ctx, in.cmd, in.opts.Exec)
	untap()
	end, output := ending{Result: result}, stderr.String()
	if in.cmd.Process != nil {
		end.outcome, end.unclean = outcomeOf(result, in.command, output)
		end.broke = in.command.writesFiles() && gitfail.CheckoutBroke(output)
	}
	if err != nil {
		end.err = &Error{
			Stderr: gitfail.Redact(output, in.cmd.Args...), Err: err,
			op: commandName(in.command.name), cause: in.explain(ctx, result, err, output),
		}
	}
	return end, nil
}

func outcomeOf(result execx.Result, c command, stderr string) (outcome runlog.Outcome, unclean bool) {
	// A shell reports a signal as 128 plus its number; 129 is git's usage error.
	signalled := result.ExitCode < 0 || result.ExitCode > 129 && result.ExitCode <= 128+64
	switch {
	case wasStopped(result):
		return runlog.Stopped, true
	case result.Killed || signalled || gitfail.ChildWasKilled(stderr):
		return runlog.Killed, true
	case result.ExitCode != 0 && (c.downloads() || c.name == "pull") && gitfail.TransferBroke(stderr):
		return runlog.Failed, true
	}
	return "", false
}

func wasStopped(result execx.Result) bool {
	return result.TimedOut || result.Canceled || result.OutOfMemory
}

func (in invocation) explain(ctx context.Context, result execx.Result, err error, stderr string) gitfail.Cause {
	cmd := in.cmd
	switch {
	case result.TimedOut && ctx.Err() == nil && in.command.mayDownload():
		return gitfail.Cause{Remedy: gitfail.Retry, External: true}
	case wasStopped(result) || gitfail.Crashed(err):
		return gitfail.Cause{}
	case cmd.Process != nil && in.command.downloads() && result.ExitCode != 0 && errors.As(err, new(*exec.ExitError)):
		return gitfail.ExplainTransfer(stderr)
	case cmd.Process != nil && result.ExitCode < 0:
		return gitfail.Cause{} // what it printed last is not why it ended
	case cmd.Process != nil:
		return gitfail.Explain(stderr)
	case cmd.Err == nil && !disk.Exists(cmd.Dir):
		return gitfail.Cause{Text: "the directory does not exist"}
	}
	_, lookErr := exec.LookPath(cmd.Path)
	missing := errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission)
	if missing && lookErr != nil && in.isGit(cmd.Path) {
		return gitfail.NoGit
	}
	return gitfail.Cause{}
}
