package statelock

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os/exec"

	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/internal/tfcli"
	"github.com/procsafe/procsafe/statelock/internal/journal"
)

// Options configure a [Guard]. The zero value journals and audits, and releases
// nothing.
type Options struct {
	_ [0]func()

	Policy Policy

	// Exec says how runs and force-unlock are stopped. Each field that is left
	// zero comes from [execx.TerraformOptions]. Timeout is per start of the tool.
	Exec execx.Options

	// Tool is the program that runs force-unlock, in the run's directory and
	// environment. "" means the Cmd's own Path. A Cmd that is a wrapper, such
	// as sh -c, needs it, as does [Guard.RunFunc].
	Tool string

	// Liveness, if set, is asked about a holder that the Guard does not itself
	// know to be alive. Its Alive overrules the journal, and after an error
	// Auto releases nothing. Its context ends after 30 seconds.
	Liveness func(context.Context, Info) (Verdict, error)

	// Unlock releases the lock with the given ID, and must fail if another is
	// held. Nil means the tool's force-unlock. Its context ends after 2 minutes.
	//
	// Guarded runs on the state wait while Liveness or Unlock is running, so
	// neither may start one.
	Unlock func(context.Context, Info) error

	// Logger is told of decisions and releases. Nil means no log.
	Logger *slog.Logger
}

// A Report says what a [Guard] did. It is valid whatever the error.
type Report struct {
	// Result is that of the last start of the tool.
	Result execx.Result

	// Lock and Decision are about the lock that was released, or else the last
	// one that was in the way. They are zero if none was.
	Lock     Info
	Decision Decision

	// Unlocked reports that this call released Lock.
	Unlocked bool

	// StateMayBeIncomplete reports that the state may lack resources that
	// exist: the released lock may have been that of an unfinished apply, or
	// the error matches [ErrUnsavedState].
	StateMayBeIncomplete bool

	// ReleaseFailed reports that the tool did its work and then could not
	// release its own lock. It is not run again; the next run meets that lock.
	ReleaseFailed bool

	// UnsavedState is the path of the kept errored.tfstate, when the error
	// matches [ErrUnsavedState] and the tool left such a file.
	UnsavedState string
}

// A Guard runs Terraform or OpenTofu and recovers from the state locks of dead
// runs. It is safe for concurrent use, and any number of Guards and processes
// may share a journal.
type Guard struct {
	opts    Options
	journal *journal.Journal
}

// Open returns a Guard that keeps its journal, its audit log (audit.jsonl) and
// unsaved states in journalDir, which it creates for its own user alone. The
// directory should outlive the process, on a file system with working flock.
// Open refuses a policy that is not valid and a journal of a newer version.
//
// It copies any errored.tfstate that the runs of a dead runner left, so call it
// before anything cleans their directories.
func Open(journalDir string, opts Options) (*Guard, error) {
	if journalDir == "" {
		return nil, errors.New("statelock: the journal directory is empty; name one that outlives this process")
	}
	if err := opts.Policy.Validate(); err != nil {
		return nil, err
	}
	if opts.Exec = tfcli.ExecOptions(opts.Exec); opts.Exec.Logger == nil {
		opts.Exec.Logger = opts.Logger
	}
	if opts.Logger == nil {
		opts.Logger = slog.New(slog.DiscardHandler)
	}
	opened, err := journal.Open(journalDir, opts.Logger)
	if err != nil {
		return nil, journalError(err)
	}
	opened.RescueAll(context.Background())
	return &Guard{opts: opts, journal: opened}, nil
}

// Run journals the command that newCmd returns and runs it with [execx.Run],
// under a lock that its whole tree inherits. Use it for init too. state is any
// text that names the Terraform state, the same for all who use it.
//
// If the command fails to acquire the state lock, Run decides and audits. If the
// policy allows, it releases that lock, at most once per call, and runs a new
// command from newCmd. Only if the lock may have changed hands during this very
// call does Run first start the command again to look. A command that got the
// lock is never repeated.
//
// A lock that stays and an unsaved state give an [*Error]. Any other failure of
// the command is returned as execx gives it, such as the *exec.ExitError of
// -detailed-exitcode. If the journal cannot be written, nothing is started.
func (g *Guard) Run(ctx context.Context, state string, newCmd func() *exec.Cmd) (Report, error) {
	if newCmd == nil {
		return Report{Result: notStarted}, errors.New("statelock: newCmd is nil")
	}
	return g.guard(ctx, state, func() (*launch, error) { return commandLaunch(newCmd(), g.opts.Exec) })
}

// A Workspace describes the command that the function given to [Guard.RunFunc]
// starts.
type Workspace struct {
	// Dir is its working directory.
	Dir string
	// Args omit the program's name. The subcommand alone, such as "plan", is
	// enough, with -chdir and -lock=false if they are used.
	Args []string
	// Env is its whole environment, and that of force-unlock. Nil means this
	// process's.
	Env []string
}

// RunFunc is [Guard.Run] for a caller that has no *exec.Cmd, as with
// terraform-exec. run starts the tool once and returns when it has ended, with
// an error whose text has the tool's output. Of Options.Exec, only Timeout
// applies to run, through its context. Releasing needs Options.Tool or
// Options.Unlock.
//
// The tool inherits no lock, so the journal proves less: a run whose runner
// died is Unknown, not Gone, and so is an interrupted one except on Linux.
func (g *Guard) RunFunc(ctx context.Context, state string, ws Workspace, run func(context.Context) error) (Report, error) {
	switch {
	case run == nil:
		return Report{Result: notStarted}, errors.New("statelock: run is nil")
	case g.opts.Policy.ForceUnlock != No && g.opts.Tool == "" && g.opts.Unlock == nil:
		return Report{Result: notStarted}, errors.New("statelock: RunFunc cannot release a lock without Options.Tool or Options.Unlock")
	}
	return g.guard(ctx, state, func() (*launch, error) { return funcLaunch(ws, run, g.opts.Exec.Timeout) })
}

var notStarted = execx.Result{ExitCode: -1}

// A call is one Run or RunFunc.
type call struct {
	opts    Options
	journal *journal.Journal
	key     string
	state   *journal.State
	report  Report
	starts  int // of the tool, so far
}

func (g *Guard) newCall(ctx context.Context, key string) (c *call, err error) {
	c = &call{opts: g.opts, journal: g.journal, key: key, report: Report{Result: notStarted}}
	if key == "" {
		return c, errors.New("statelock: the state's key is empty; give each state a name of its own")
	}
	if c.state, err = g.journal.State(ctx, key); err != nil {
		return c, journalError(err)
	}
	return c, nil
}

func (g *Guard) guard(ctx context.Context, key string, prepare func() (*launch, error)) (Report, error) {
	c, err := g.newCall(ctx, key)
	for again := err == nil; again; {
		again, err = c.try(ctx, prepare)
	}
	return c.report, err
}

func journalError(err error) error { return fmt.Errorf("statelock: using the journal: %w", err) }
