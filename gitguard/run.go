package gitguard

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/gitguard/internal/checkout"
	"github.com/procsafe/procsafe/internal/cmdutil"
	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/internal/gitfail"
)

const (
	stderrLimit = 32 << 10

	// queryRun stands in for the record of a command that takes no lock.
	queryRun = "query"
)

var notStarted = execx.Result{ExitCode: -1}

// Run runs cmd once, under the lease, as [execx.Run] does. It may be git or a
// program that runs git. An empty cmd.Dir means the Repo's directory. A
// failure is an [*Error].
//
// Stale locks with fixed names, such as index.lock, are removed first. All
// stale locks are removed after a command that was stopped or killed, and
// after a lock error, for which Run waits up to 5 s for other commands to end.
//
// The command inherits descriptors beyond cmd.ExtraFiles, and so does what it
// leaves running: but for a credential cache, that keeps the repository's locks live.
//
// Run changes cmd.Env, so that git asks no questions, detaches no maintenance,
// speaks English and does not look above the directory. GIT_DIR, GIT_INDEX_FILE and
// the other variables that redirect git are dropped; config and credentials are kept.
// It sets GIT_CEILING_DIRECTORIES, and turns off the file-system monitor and optional locks.
// Credential helpers and GIT_ASKPASS keep working, but ssh cannot ask at the terminal.
func (r *Repo) Run(ctx context.Context, cmd *exec.Cmd) (execx.Result, error) {
	return r.run(ctx, cmd, checkout.Call{})
}

// An invocation is one start of one command.
type invocation struct {
	*Repo
	at      location
	cmd     *exec.Cmd
	command command
	call    checkout.Call
}

func (r *Repo) run(ctx context.Context, cmd *exec.Cmd, call checkout.Call) (execx.Result, error) {
	defer cmdutil.Abandon(cmd)
	if cmd == nil {
		return notStarted, wrap("", errors.New("the Cmd is nil"))
	}
	err := ctx.Err()
	if err == nil {
		r, err = r.withEnvAsked(ctx)
	}
	if err != nil {
		return resultBeforeStart(ctx), wrap("", err)
	}
	in := invocation{Repo: r, cmd: cmd, call: call}
	if len(cmd.Args) > 0 && r.isGit(cmd.Args[0]) {
		in.command = parseCommand(cmd.Args[1:])
	}
	in.at, _ = r.locate() // without a repository, git makes one or says what is wrong
	if err := in.prepare(ctx); err != nil {
		return resultBeforeStart(ctx), wrap("", err)
	}
	began := time.Now()
	noteEnd := in.noteWriting(ctx)
	end, err := in.runLeased(ctx)
	noteEnd(end)
	if err != nil {
		return resultBeforeStart(ctx), wrap("", err)
	}
	if end.err == nil && !end.unclean {
		return end.Result, nil
	}
	if !in.at.hasRepository() { // it may have made one
		leased := in.at.lease != ""
		if in.at, _ = r.locate(); in.at.hasRepository() && !leased && end.unclean {
			in.recordLate(ctx, began, end.outcome)
		}
	}
	return end.Result, in.cleanUpAfter(ctx, end)
}

func resultBeforeStart(ctx context.Context) execx.Result {
	result := notStarted
	result.TimedOut = errors.Is(ctx.Err(), context.DeadlineExceeded)
	result.Canceled = errors.Is(ctx.Err(), context.Canceled)
	return result
}

// prepare gives the command its directory and environment, and removes the stale locks in its way.
func (in invocation) prepare(ctx context.Context) error {
	cmd, at, workDir := in.cmd, in.at, in.at.dir
	if cmd.Dir == "" {
		cmd.Dir = in.dir
	} else if absolute, err := filepath.Abs(cmd.Dir); err == nil && absolute != at.dir {
		workDir = disk.RealPath(absolute)
	}
	if cmd.Env == nil {
		cmd.Env = append(os.Environ(), "PWD="+workDir)
	}
	call := in.call
	if at.hasRepository() && !call.OfSync && (!in.command.queries() || in.command.downloads()) {
		call = checkout.WithLogins(call, checkout.StoredLogin(at.Outermost()))
	}
	cmd.Env = guardedEnv(mergeEnv(cmd.Env, in.addedEnv), at, workDir, in.command)
	cmd.Env = withConfig(append(cmd.Env, call.Env...), call.Config...)
	switch {
	case at.hasRepository():
		return in.cleanerOf(at).cleanIfDue(ctx)
	case workDir != at.dir:
	case in.command.name == "ls-remote" && !disk.Exists(at.dir):
		// Git has to start somewhere, and must not take the config of a repository there.
		cmd.Dir = filepath.VolumeName(at.dir) + string(filepath.Separator)
		cmd.Env = append(cmd.Env, "GIT_DIR="+filepath.Join(at.dir, ".git"))
	case in.command.creates() && cmd.Err == nil:
		return os.MkdirAll(at.dir, 0o777)
	}
	return nil
}

// cleanUpAfter cleans if the ending calls for it, and returns its error.
func (in invocation) cleanUpAfter(ctx context.Context, end ending) error {
	switch cleaner := in.cleanerOf(in.at); {
	case !in.at.hasRepository():
	case end.err != nil && end.err.cause.Remedy == gitfail.Unlock:
		report, err := cleaner.clean(ctx, waitForOthers)
		if ctx.Err() != nil {
			end.err.Err = errors.Join(end.err.Err, ctx.Err())
		} else {
			in.logCleanError(ctx, err)
		}
		end.err.cleaned = len(report.Removed) > 0
		end.err.blame(report.Kept)
	case end.unclean:
		_, err := cleaner.clean(context.WithoutCancel(ctx), outlastLinger)
		in.logCleanError(ctx, err)
	}
	if end.err == nil {
		return nil
	}
	return end.err
}
