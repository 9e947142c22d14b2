package statelock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"time"

	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/internal/tf/tfstop"
	"github.com/procsafe/procsafe/statelock/internal/backend"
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

	// Tool is the program that runs force-unlock and reads the state, in the run's directory and
	// environment. "" means the Cmd's own Path. A Cmd that is a wrapper, such
	// as sh -c, needs it, as does [Guard.RunFunc].
	Tool string

	// Liveness, if set, is asked about a holder that the Guard does not itself
	// know to be alive. Its Alive overrules the journal, and after an error
	// Auto releases nothing. Its context ends after 30 seconds.
	Liveness func(context.Context, Info) (Verdict, error)

	// Unlock releases the lock with the given ID, and must fail if another is
	// held: with [ErrNotHeld], if it is sure of that. Nil means the tool's force-unlock. Its context ends after 2 minutes.
	//
	// Guarded runs on the state wait while Liveness or Unlock is running, so
	// neither may start one.
	Unlock func(context.Context, Info) error

	// AtomicUnlock declares that Unlock checks the ID and releases in one step,
	// so that no backend needs [Policy.AllowRacy]. It needs Unlock.
	//
	// An http server that frees a lock only for its ID needs Unlock too, since terraform sends it none.
	AtomicUnlock bool

	// SetAsideDir is where [Guard.Push] and [Guard.SetAside] keep every state that they replace
	// or give up. Nothing deletes them. "" means "set-aside" in the journal's directory.
	SetAsideDir string

	// Store, if set, shares the journal with runners that have no volume in common. What a failed run
	// leaves then blocks, and is resolved, on any of them. Whoever may read it may read the secrets of
	// unsaved states. If it fails, a command runs all the same, the Logger is warned, and no lock is released.
	Store Store

	// Silence is how long a plan may renew nothing in the Store before it counts as ended. Zero means a minute.
	//
	// Under [Auto], Run waits that long for the plan that holds the lock, and then releases it. In
	// return, its own plans get SIGKILL if they cannot renew in time, and do not outlive their runner.
	// Silence never releases the lock of a command that can write the state.
	Silence time.Duration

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
	// the error matches [ErrUnsavedState] or [ErrUnsavedResources].
	StateMayBeIncomplete bool

	// ReleaseFailed reports that the tool did its work and then could not
	// release its own lock. It is not run again; the next run meets that lock.
	ReleaseFailed bool

	// UnsavedState is the path of the kept errored.tfstate, when the error
	// matches [ErrUnsavedState] and the tool left such a file.
	UnsavedState string

	// UnsavedID names it for [Guard.Push] and [Guard.SetAside]. It may be kept under another key,
	// if the state has several addresses. It is "" if the file could not be copied.
	UnsavedID string

	// KilledApply is an earlier apply whose resources the state may lack, or nil. It is always set
	// with [ErrUnsavedResources].
	KilledApply *KilledApply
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
		return nil, errors.New("statelock: AtomicUnlock describes Options.Unlock, which is nil; " +
			"to accept the tool's own force-unlock, set Policy.AllowRacy")
	}
	if opts.Silence = cmp.Or(opts.Silence, defaultSilence); opts.Silence < minSilence {
		return nil, fmt.Errorf("statelock: Options.Silence is %v, in which no store answers: use zero for a minute", opts.Silence)
	}
	if opts.Exec = tfstop.WithDefaults(opts.Exec); opts.Exec.Logger == nil {
		opts.Exec.Logger = opts.Logger
	}
	opts.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	opened, err := journal.Open(journalDir, opts.Logger)
	if err == nil {
		opts.SetAsideDir, err = filepath.Abs(cmp.Or(opts.SetAsideDir, filepath.Join(journalDir, "set-aside")))
	}
	if err != nil {
		return nil, journalError(err)
	}
	opened.RescueAll(context.Background())
	return &Guard{opts: opts, journal: opened}, nil
}

var notStarted = execx.Result{ExitCode: -1}

// A call is one call of a Guard's method, on one state.
type call struct {
	opts    Options
	journal *journal.Journal
	key     string
	state   *journal.State
	own     ownCommands
	store   *sharing
	report  Report

	starts   int    // of the tool, so far
	released *Info  // the lock that it has released, or may have
	stdin    []byte // of "state push -", for each start; nil until it has been read

	// resolving means that the call is part of dealing with an unsaved state or a lock, and that no
	// leftover blocks it.
	resolving bool
	// waiter is the run for which this call looks at the lock, while that waits for it.
	waiter *attempt
}

func (g *Guard) newCall(ctx context.Context, key string) (*call, error) {
	if key == "" {
		return nil, errors.New("statelock: the state's key is empty; give each state a name of its own")
	}
	state, err := g.journal.State(ctx, key)
	if err != nil {
		return nil, journalError(err)
	}
	c := g.callOn(state)
	c.resolving = ctx.Value(resolvingKey{key}) != nil
	return c, nil
}

func (g *Guard) callOn(state *journal.State) *call {
	c := &call{opts: g.opts, journal: g.journal, key: state.Key(), state: state, own: ownCommands{g.opts.Exec, state}}
	c.store, c.report.Result = g.newSharing(), notStarted
	if IsUnknownState(c.key) { // its runs may be on several states, and prove nothing about any
		c.opts.Policy = Policy{}
	}
	return c
}

// nameOf returns what a person calls the call's state.
func (c *call) nameOf(target backend.Target) string {
	if isChosenKey(c.key) {
		return clip(c.key)
	}
	return target.Name
}

// notStarted explains why the tool was not started: ctx ended, or the journal failed.
func (c *call) notStarted(ctx context.Context, err error) error {
	if ctx.Err() == nil {
		return journalError(err)
	}
	c.report.Result.TimedOut = errors.Is(ctx.Err(), context.DeadlineExceeded)
	c.report.Result.Canceled = !c.report.Result.TimedOut
	return fmt.Errorf("statelock: %w", err)
}
