package statelock

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os/exec"

	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/internal/cmdutil"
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

	// AtomicUnlock declares that Unlock checks the ID and releases in one step,
	// so that no backend needs [Policy.AllowRacy]. It needs Unlock.
	AtomicUnlock bool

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
// unsaved states in journalDir, which it creates for its own user alone, or
// inside a setgid, group-writable directory for that group. The directory
// should outlive the process, on a file system with working flock.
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
	if opts.AtomicUnlock && opts.Unlock == nil {
		return nil, errors.New("statelock: AtomicUnlock describes Options.Unlock, which is nil; to accept the tool's own force-unlock, set Policy.AllowRacy")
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
// call, or has just been freed, does Run first start the command again to look. A
// command that got the lock is never repeated, nor one that names a pipe as an input.
//
// A lock that stays and an unsaved state give an [*Error]. Any other failure of
// the command is returned as execx gives it, such as the *exec.ExitError of
// -detailed-exitcode, or of a backend that refuses the credentials.
// If the journal cannot be written, nothing is started.
func (g *Guard) Run(ctx context.Context, state string, newCmd func() *exec.Cmd) (Report, error) {
	if newCmd == nil {
		return Report{Result: notStarted}, errors.New("statelock: newCmd is nil")
	}
	return g.guard(ctx, state, func() (*launch, error) { return commandLaunch(newCmd, plainStarter(g.opts.Exec)) })
}

// RunWith is [Guard.Run] with start in place of [execx.Run], as for an init that
// goes through package cachedir. start gets each Cmd from the function that it is
// given, runs one at a time, and returns the result of the last. Unlike with
// [Guard.RunFunc], the tool inherits the run's lock.
func (g *Guard) RunWith(ctx context.Context, state string, newCmd func() *exec.Cmd, start func(ctx context.Context, newCmd func() *exec.Cmd) (execx.Result, error)) (Report, error) {
	if newCmd == nil || start == nil {
		return Report{Result: notStarted}, errors.New("statelock: newCmd is nil, or start is")
	}
	return g.guard(ctx, state, func() (*launch, error) {
		return commandLaunch(newCmd, func(ctx context.Context, newCmd func() *exec.Cmd, _ <-chan struct{}) (execx.Result, error) {
			return start(ctx, newCmd)
		})
	})
}

// RunFunc is [Guard.Run] for a caller that has no *exec.Cmd, as with
// terraform-exec. run starts the tool once and returns when it has ended, with
// an error whose text has the tool's output. Of Options.Exec, only Timeout and
// Kill apply to run, through its context. Releasing needs Options.Tool or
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

	readsOnce  bool   // see [tfcli.Invocation.ReadsOnce]
	foundFreed bool   // it has started again because the lock had just been freed
	released   string // the ID of the lock that it has released, or may have
	only       string // for Unlock: the ID of the one lock that it is about
}

func (g *Guard) newCall(ctx context.Context, key string) (c *call, err error) {
	c = &call{opts: g.opts, journal: g.journal, key: key, report: Report{Result: notStarted}}
	if key == "" {
		return c, errors.New("statelock: the state's key is empty; give each state a name of its own")
	}
	if IsUnknownState(key) {
		c.opts.Policy = Policy{}
	}
	if c.state, err = g.journal.State(ctx, key); err != nil {
		return c, journalError(err)
	}
	return c, nil
}

func (g *Guard) guard(ctx context.Context, key string, prepare func() (*launch, error)) (Report, error) {
	c, err := g.newCall(ctx, key)
	if err == nil {
		err = c.run(ctx, prepare)
	}
	return c.report, err
}

func (c *call) run(ctx context.Context, prepare func() (*launch, error)) (err error) {
	ctx, cancel := cmdutil.UntilClosed(ctx, c.opts.Exec.Kill)
	defer cancel()
	for {
		again, err := c.try(ctx, prepare)
		if !again {
			return err
		}
		if c.readsOnce {
			reason := "the lock may be free now, but the command has an input that can be read only once; run it again"
			return &Error{Lock: c.report.Lock, Err: err, kind: ErrLocked, reason: reason}
		}
	}
}

func journalError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("statelock: using the journal: %w", err)
}
