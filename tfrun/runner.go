package tfrun

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"

	"github.com/procsafe/procsafe/cachedir"
	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/internal/cmdutil"
	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/internal/tf"
	"github.com/procsafe/procsafe/statelock"
)

// A Runner runs terraform and tofu commands. It is safe for concurrent use, and
// any number of Runners and processes may share a directory. It keeps nothing
// open between calls.
type Runner struct {
	opts  Options
	slots string
	cache *cachedir.Cache
	guard *statelock.Guard
}

// A Report says what a call of [Runner.Run] did. It is valid whatever the error.
type Report struct {
	// Result is that of the last start of the tool. If there was none, its
	// ExitCode is -1, or 0 for a skipped init. TimedOut and Canceled are also set
	// for a wait that ended so.
	Result execx.Result

	// Init is zero unless the command was an init.
	Init cachedir.Report

	// State is zero unless the command can take the state lock.
	State statelock.Report

	// StateKey is the one that the command ran under, as for [statelock.Guard.Unlock].
	StateKey string

	// Unprotected reports that the journal or the cache could not be used, and that the
	// command ran without it. The Logger is warned, with the cause.
	Unprotected bool
}

// Open returns a Runner that keeps its journal in dir/journal, and its cache by
// default in dir/cache. It creates what is missing. The directory should outlive
// the process, and be the same for all on this host who use a state.
//
// As with [statelock.Open], call it before anything cleans the directories of
// earlier runs: it rescues the unsaved states that they hold.
func Open(dir string, opts Options) (*Runner, error) {
	switch {
	case dir == "":
		return nil, errors.New("tfrun: the directory is empty; name one that outlives this process")
	case opts.Parallel < 0:
		return nil, errors.New("tfrun: Options.Parallel is negative: use a positive number, or zero for no cap")
	}
	if err := opts.State.Policy.Validate(); err != nil {
		return nil, err
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, fmt.Errorf("tfrun: %w", err)
	}
	opts = opts.forLayers()
	opts.State.SetAsideDir = cmp.Or(opts.State.SetAsideDir, filepath.Join(dir, "set-aside"))
	r := &Runner{opts: opts, slots: filepath.Join(dir, "slots")}
	// The cache comes first, so that its MustExist refuses before anything is made.
	if r.cache, err = cachedir.Open(cmp.Or(opts.CacheDir, filepath.Join(dir, "cache")), opts.Cache); err != nil {
		return nil, err
	}
	if err := disk.MkdirAll(dir, 0o755); err != nil {
		return nil, fmt.Errorf("tfrun: %w", err)
	}
	if r.guard, err = statelock.Open(filepath.Join(dir, "journal"), opts.State); err != nil {
		return nil, err
	}
	return r, nil
}

// Bare returns a Runner for when [Open] has failed. It has no directory, so its Cache
// and Guard are nil and Parallel has no effect. It still stops the tool safely.
func Bare(opts Options) *Runner { return &Runner{opts: opts.forLayers()} }

// Cache returns the Runner's cache, as for [cachedir.Cache.Prune].
func (r *Runner) Cache() *cachedir.Cache { return r.cache }

// Guard returns the Runner's guard, as for [statelock.Guard.Push].
func (r *Runner) Guard() *statelock.Guard { return r.guard }

// Run runs the command that newCmd returns, with what its subcommand needs.
// newCmd returns a fresh Cmd for the same command each time: an init can be
// retried, and any command is started again after a dead run's lock has been
// released. A command that got the state lock is never repeated, except for init.
//
// state is any text that names the Terraform state, the same for all who use it.
// "" means the key that [statelock.Workspace.StateKey] derives from the backend
// and the workspace. Where there is none, as for an encrypted plan, the command runs
// under [statelock.Workspace.UnknownStateKey], and the Logger is warned.
//
// What the plain tool would run, runs. If the journal or the cache cannot be used, the
// command goes without it: see [Report.Unprotected].
//
// The errors are those of the layers. The tool's own failure matches
// [*exec.ExitError], also the 2 of -detailed-exitcode; a lock that stays matches
// [statelock.ErrLocked]. After [statelock.ErrUnsavedResources], Report.State.KilledApply
// gives the import blocks, and the ID to dismiss it by through [Runner.Guard].
func (r *Runner) Run(ctx context.Context, state string, newCmd func() *exec.Cmd) (Report, error) {
	report := Report{Result: execx.Result{ExitCode: -1}}
	if ctx == nil || newCmd == nil {
		return report, errors.New("tfrun: Run needs a context and a function that returns the command")
	}
	ctx, cancel := cmdutil.UntilClosed(ctx, r.opts.Exec.Kill)
	defer cancel()
	if r.opts.Exec.Timeout != 0 {
		ctx, cancel = context.WithTimeout(ctx, r.opts.Exec.Timeout)
		defer cancel()
	}

	first := newCmd()
	if first == nil {
		return report, errors.New("tfrun: newCmd returned nil")
	}
	defer cmdutil.Abandon(first) // unless it has been started
	c := &call{Runner: r, report: &report, newCmd: newCmd, unused: first}
	var err error
	if c.inv, err = tf.FromCmd(first); err != nil {
		c.Runner, c.missing = &Runner{opts: r.opts}, []error{err} // the tool says what is wrong
	}
	if skipped, err := c.skipInit(ctx); skipped {
		return report, err
	}
	if err = c.takeSlot(ctx); err == nil {
		defer c.releaseSlot()
		err = c.doubtLastInit(ctx, c.run(ctx, state, workspaceOf(first)))
	}
	// A wait that the context has ended started no tool, so no layer has said why it ended.
	result := &report.Result
	if ctx.Err() != nil && errors.Is(err, ctx.Err()) && !result.TimedOut && !result.Canceled {
		result.TimedOut = errors.Is(ctx.Err(), context.DeadlineExceeded)
		result.Canceled = !result.TimedOut
	}
	return report, err
}

func workspaceOf(cmd *exec.Cmd) statelock.Workspace {
	ws := statelock.Workspace{Dir: cmd.Dir, Env: cmd.Environ()}
	if len(cmd.Args) > 0 {
		ws.Args = cmd.Args[1:]
	}
	return ws
}
