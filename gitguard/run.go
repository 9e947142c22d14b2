package gitguard

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/gitguard/internal/checkout"
	"github.com/procsafe/procsafe/gitguard/internal/gitproc"
	"github.com/procsafe/procsafe/gitguard/internal/runlog"
	"github.com/procsafe/procsafe/internal/alive"
	"github.com/procsafe/procsafe/internal/cmdutil"
	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/internal/gitfail"
	"github.com/procsafe/procsafe/lockfile"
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
func (r *Repo) Run(ctx context.Context, cmd *exec.Cmd) (execx.Result, error) {
	return r.run(ctx, cmd, checkout.Call{})
}

func (r *Repo) run(ctx context.Context, cmd *exec.Cmd, call checkout.Call) (execx.Result, error) {
	defer cmdutil.Abandon(cmd)
	if cmd == nil {
		return notStarted, wrap("", errors.New("the Cmd is nil"))
	}
	var c command
	if len(cmd.Args) > 0 && r.isGit(cmd.Args[0]) {
		c = parseCommand(cmd.Args[1:])
	}
	at, _ := r.locate() // without a repository, git makes one or says what is wrong
	if err := r.prepare(ctx, at, cmd, c); err != nil {
		return resultBeforeStart(ctx), wrap("", err)
	}
	if at.hasRepository() && !call.OfSync && (!c.queries() || c.downloads()) {
		call = checkout.WithLogins(call, checkout.StoredLogin(at.Outermost()))
	}
	cmd.Env = withConfig(append(cmd.Env, call.Env...), call.Config...)
	began := time.Now()
	noteEnd := r.noteWriting(ctx, at, cmd, c, call)
	end, err := r.runLeased(ctx, at, cmd, c, call)
	noteEnd(end)
	if err != nil {
		return resultBeforeStart(ctx), wrap("", err)
	}
	if end.err == nil && !end.unclean {
		return end.Result, nil
	}
	if !at.hasRepository() {
		leased := at.lease != ""
		if at, _ = r.locate(); at.hasRepository() && !leased && end.unclean {
			r.recordLate(ctx, at, c, began, end.outcome)
		}
	}
	return end.Result, r.cleanUpAfter(ctx, at, end)
}

func resultBeforeStart(ctx context.Context) execx.Result {
	result := notStarted
	result.TimedOut = errors.Is(ctx.Err(), context.DeadlineExceeded)
	result.Canceled = errors.Is(ctx.Err(), context.Canceled)
	return result
}

func (r *Repo) prepare(ctx context.Context, at location, cmd *exec.Cmd, c command) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	workDir := at.dir
	if cmd.Dir == "" {
		cmd.Dir = r.dir
	} else if absolute, err := filepath.Abs(cmd.Dir); err == nil && absolute != at.dir {
		workDir = disk.RealPath(absolute)
	}
	if cmd.Env == nil {
		cmd.Env = append(os.Environ(), "PWD="+workDir)
	}
	added, err := r.addedEnv(ctx)
	if err != nil {
		return err
	}
	cmd.Env = guardedEnv(mergeEnv(cmd.Env, added), at, workDir, c)
	if at.hasRepository() {
		return r.cleanIfDue(ctx, at)
	}
	if c.name == "ls-remote" && workDir == at.dir && !disk.Exists(at.dir) {
		// Git has to start somewhere, and must not take the config of a repository there.
		cmd.Dir = filepath.VolumeName(at.dir) + string(filepath.Separator)
		cmd.Env = append(cmd.Env, "GIT_DIR="+filepath.Join(at.dir, ".git"))
	}
	if c.creates() && workDir == at.dir && cmd.Err == nil {
		return os.MkdirAll(at.dir, 0o777)
	}
	return nil
}

// An ending is how a command went.
type ending struct {
	execx.Result
	err     *Error
	unclean bool // it may have left files behind
	outcome runlog.Outcome
	broke   bool // it gave up on some files of the work tree
}

// runLeased returns an error only if the command could not be tried.
func (r *Repo) runLeased(ctx context.Context, at location, cmd *exec.Cmd, c command, call checkout.Call) (ending, error) {
	if at.lease == "" || call.Unleased { // a lease file would make git clone refuse the directory
		return r.execute(ctx, cmd, c)
	}
	acquire := r.share
	if call.Exclusive {
		acquire = r.leaseIfIdle
	}
	lock, err := acquire(ctx, at, commandName(c.name))
	if disk.IsUnwritable(err) && r.opts.LeasePath == "" && !disk.Exists(at.lease) {
		return r.execute(ctx, cmd, c) // git can read there, and cannot write either
	} else if err != nil {
		return ending{}, err
	}
	lease := alive.New(lock)
	defer func() { r.logReleaseError(ctx, lease.Release()) }()
	if c.queries() { // a record could only explain another git's lock
		cmd.Env = append(cmd.Env, gitproc.RunVariable+"="+queryRun)
		end, err := r.execute(ctx, cmd, c, lease)
		// It may have started a credential cache, and has run no hook that could start a git.
		if c.name == "ls-remote" && !end.unclean && !end.Survivors {
			r.logReleaseError(ctx, lease.Revoke())
		}
		return end, err
	}
	record, err := at.records().Begin(cmp.Or(at.Common, at.dir), c.name, time.Time{})
	if err != nil {
		r.logRecordError(ctx, err)
		return r.executeUnrecorded(ctx, at, cmd, c, lease)
	}
	defer func() { _ = record.Release() }() // what was written is on the disk
	cmd.Env = append(cmd.Env, gitproc.RunVariable+"="+filepath.Base(record.Path))
	end, err := r.execute(ctx, cmd, c, lease, record.Hold)
	switch {
	case !end.unclean:
		r.forget(ctx, record, lease, end)
	case !end.Survivors: // a survivor can still make locks
		_, err := runlog.End(record.Path, end.outcome)
		r.logRecordError(ctx, err)
	}
	return end, err
}

// forget removes the record of a command that ended by itself. If all that it has
// left is a credential cache, that loses the lease. Anything else keeps it: a hook's
// background job may be a git, or start one, that only the lease shows to a cleaner
// in another container.
func (r *Repo) forget(ctx context.Context, record runlog.Record, lease *alive.Hold, end ending) {
	var probe *os.File
	// Under any other Leftovers, execx has stopped the cache.
	if alive.Supported && r.opts.Exec.Leftovers == execx.Keep && !end.Survivors {
		probe, _ = os.Open(record.Path) // without it, the lease stays
	}
	_ = record.Release() // first, since NFS and Windows keep a file that is open
	r.logRecordError(ctx, os.Remove(record.Path))
	if probe == nil {
		return
	}
	answer, _ := alive.AskFile(probe) // it spares most commands the search
	_ = probe.Close()
	if answer == alive.Left && gitproc.OnlyDaemonsHave(filepath.Base(record.Path)) {
		r.logReleaseError(ctx, lease.Revoke())
	}
}

// executeUnrecorded is for a full disk, which must not stop the command that
// would free it. Nobody could tell this command's locks from a dead one's.
func (r *Repo) executeUnrecorded(ctx context.Context, at location, cmd *exec.Cmd, c command, lease *alive.Hold) (ending, error) {
	cmd.Env = append(cmd.Env, gitproc.RunVariable+"=")
	noSweep, err := lockfile.Acquire(ctx, at.sweepLock(), lockfile.Options{Shared: true, Inherit: alive.Supported, Purpose: commandName(c.name)})
	if err != nil && disk.Exists(at.sweepLock()) {
		return ending{}, err
	}
	if err != nil {
		return r.execute(ctx, cmd, c, lease)
	}
	hold := alive.New(noSweep)
	defer func() { r.logReleaseError(ctx, hold.Release()) }()
	return r.execute(ctx, cmd, c, lease, hold)
}

// recordLate records a run that made the repository, and so had no lease.
func (r *Repo) recordLate(ctx context.Context, at location, c command, began time.Time, outcome runlog.Outcome) {
	lease, err := r.share(context.WithoutCancel(ctx), at, commandName(c.name))
	if err != nil {
		r.logRecordError(ctx, err)
		return
	}
	defer r.release(ctx, lease)
	if now, err := disk.Now(at.Common); err == nil {
		began = now.Add(-time.Since(began)) // by the clock that dates its files
	}
	record, err := at.records().Begin(at.Common, c.name, began.Add(-disk.Tick))
	if err == nil {
		_, err = runlog.End(record.Path, outcome)
		_ = record.Release() // what was written is on the disk
	}
	r.logRecordError(ctx, err)
}

func (r *Repo) logRecordError(ctx context.Context, err error) {
	level := slog.LevelWarn
	if disk.IsUnwritable(err) { // as for every read of a read-only repository
		level = slog.LevelDebug
	}
	if err != nil {
		r.log.Log(ctx, level, "could not write a lease record", "dir", r.dir, "error", err)
	}
}

// execute runs cmd, whose processes inherit holds.
func (r *Repo) execute(ctx context.Context, cmd *exec.Cmd, c command, holds ...*alive.Hold) (ending, error) {
	stderr := execx.NewCapture(stderrLimit)
	untap, err := cmdutil.Tap(cmd, nil, stderr)
	if err != nil {
		return ending{}, err
	}
	defer alive.Pass(cmd, holds...)()
	result, err := execx.Run(ctx, cmd, r.opts.Exec)
	untap()
	end := ending{Result: result}
	output := stderr.String()
	if cmd.Process != nil {
		end.outcome, end.unclean = outcomeOf(result, c, output)
		end.broke = c.writesFiles() && gitfail.CheckoutBroke(output)
	}
	if err != nil {
		end.err = &Error{
			Stderr: gitfail.Redact(output, cmd.Args...), Err: err,
			op: commandName(c.name), cause: r.explain(ctx, cmd, c, result, err, output),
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

func (r *Repo) explain(ctx context.Context, cmd *exec.Cmd, c command, result execx.Result, err error, stderr string) gitfail.Cause {
	switch {
	case result.TimedOut && ctx.Err() == nil && c.mayDownload():
		return gitfail.Cause{Remedy: gitfail.Retry, External: true}
	case wasStopped(result):
		return gitfail.Cause{}
	case gitfail.Crashed(err):
		return gitfail.Cause{}
	case cmd.Process != nil && c.downloads() && result.ExitCode != 0 && errors.As(err, new(*exec.ExitError)):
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
	if missing && lookErr != nil && r.isGit(cmd.Path) {
		return gitfail.NoGit
	}
	return gitfail.Cause{}
}

// cleanUpAfter cleans if the ending calls for it, and returns its error.
func (r *Repo) cleanUpAfter(ctx context.Context, at location, end ending) error {
	locked := end.err != nil && end.err.cause.Remedy == gitfail.Unlock
	switch {
	case !at.hasRepository():
	case locked:
		report, err := r.clean(ctx, at, waitForOthers)
		if ctx.Err() != nil {
			end.err.Err = errors.Join(end.err.Err, ctx.Err())
		} else {
			r.logCleanError(ctx, err)
		}
		end.err.cleaned = len(report.Removed) > 0
		end.err.blame(report.Kept)
	case end.unclean:
		_, err := r.clean(context.WithoutCancel(ctx), at, outlastLinger)
		r.logCleanError(ctx, err)
	}
	if end.err == nil {
		return nil
	}
	return end.err
}

func wasStopped(result execx.Result) bool {
	return result.TimedOut || result.Canceled || result.OutOfMemory
}
