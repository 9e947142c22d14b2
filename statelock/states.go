package statelock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/procsafe/procsafe/statelock/internal/journal"
	"github.com/procsafe/procsafe/statelock/internal/statefile"
)

// A State is what the journal knows about one Terraform state.
type State struct {
	// Key is cut at 1,024 bytes. It is "" for a state that only an earlier release
	// has used, and that has no run on record.
	Key string

	// Name is what a person calls it: its address and workspace, or a key that the caller has chosen.
	Name     string
	LastUsed time.Time

	// LastRun is the one that ended last, or nil. Running are those under way.
	LastRun *RunInfo
	Running []RunInfo

	// Refused is the last lock that was kept, or nil once a guarded run has got
	// the lock or released it.
	Refused *Refusal

	// Unsaved are the states that wait for [Guard.Push] or [Guard.SetAside], oldest first.
	Unsaved []Unsaved

	// Killed are the applies that may not have saved what they did, oldest first. The state's next plan or
	// apply forgets those whose resources it has.
	Killed []KilledApply
}

// A RunInfo describes one start of the tool.
type RunInfo struct {
	Tool    string // its path, if that is known
	Command string // the subcommand, or "" for a wrapper
	Dir     string // its root module, if that is still known
	Who     string // user@host
	Started time.Time

	// Ended is zero while it runs. If its runner died, it is the last sign of life.
	Ended time.Time

	// ExitCode is -1 while it runs, and if a signal ended it or its runner.
	ExitCode int
}

// A Refusal is a lock that a Guard has kept.
type Refusal struct {
	Time   time.Time
	Lock   Info
	Reason string

	// Dir, DataDir (TF_DATA_DIR) and Workspace are where the lock was met, and
	// Backend is its type.
	Dir, DataDir, Workspace, Backend string

	Tool   string // the path of the one that met it, if that is known
	Holder Verdict

	// Releasable means that [Guard.Unlock] under [Yes] can release it from Dir once
	// its holder has ended. With Racy, that needs [Policy.AllowRacy] too.
	Releasable, Racy bool

	// Recorded means that Unlock finds Dir, DataDir and Workspace by itself. An earlier release's refusal lacks that.
	Recorded bool
}

// An Unsaved is a state that a run could not save to its backend.
type Unsaved struct {
	Path string // of the kept copy; "" if the tool could only print the state
	Kept time.Time

	// ID names it for [Guard.Push] and [Guard.SetAside].
	ID string

	// Dir, Workspace and Tool are those of the run that wrote it, or "" if that is not known.
	Dir, Workspace, Tool string
}

// Contents is what can be shown of a state without its secrets.
type Contents struct {
	Lineage string
	Serial  uint64

	// Resources are the addresses of its instances. An Encrypted state shows none.
	Resources []string
	Encrypted bool
}

// Read reads the kept copy.
func (u Unsaved) Read() (Contents, error) {
	data, err := os.ReadFile(u.Path)
	state, parseErr := statefile.Parse(data)
	if err = cmp.Or(err, parseErr); err != nil {
		return Contents{}, fmt.Errorf("statelock: reading unsaved state %s: %w", u.ID, err)
	}
	contents := Contents{Lineage: state.Lineage, Serial: state.Serial, Encrypted: state.Encrypted != ""}
	for _, object := range state.Objects() {
		contents.Resources = append(contents.Resources, object.Address)
	}
	return contents, nil
}

// States returns every state in the journal, by key. It changes nothing and waits
// for nobody. With an error, it still returns what it could read.
//
// With a Store it first copies what other runners have left to the journal, and watches each of their applies
// until it renews its record, for up to a quarter of Options.Silence.
func (g *Guard) States(ctx context.Context) (states []State, err error) {
	store := g.newSharing()
	storeErr := store.bring(ctx, nil)
	stored, err := g.journal.States()
	for _, state := range stored {
		if ctx.Err() != nil {
			return nil, fmt.Errorf("statelock: %w", ctx.Err())
		}
		summary, readErr := state.Summarise()
		if err = errors.Join(err, readErr); summary.State != "" || len(summary.Unsaved) > 0 {
			states = append(states, stateOf(summary))
		}
	}
	killed, killedErr := g.journal.KilledApplies()
	for _, apply := range killed {
		at := slices.IndexFunc(states, func(state State) bool { return state.Key == apply.State.Key() })
		if at < 0 { // it has been pruned
			at, states = len(states), append(states, State{Key: apply.State.Key(), Name: apply.Origin.Target.Name})
		}
		states[at].Killed = append(states[at].Killed, describeApply(apply))
	}
	if store != nil && !store.hangs.Load() {
		var runsErr error
		states, runsErr = store.sharedStates(ctx, g.journal, states)
		storeErr = cmp.Or(storeErr, runsErr)
	}
	slices.SortStableFunc(states, func(a, b State) int { return cmp.Compare(a.Key, b.Key) })
	return states, errors.Join(journalError(errors.Join(err, killedErr)), storeError(storeErr))
}

func describeRun(run journal.Run) RunInfo {
	return RunInfo{Command: run.Command, Dir: run.Dir, Who: cmp.Or(run.Who...), Started: run.Started, ExitCode: -1}
}

func stateOf(summary journal.Summary) State {
	state := State{Key: summary.State, Name: cmp.Or(summary.Seen.Name, summary.State), LastUsed: summary.LastUsed}
	if summary.LastRun != nil {
		state.LastRun = (*RunInfo)(summary.LastRun)
	}
	for _, run := range summary.Running {
		state.Running = append(state.Running, describeRun(run))
	}
	for _, run := range summary.Killed {
		if killed := describeRun(run); state.LastRun == nil || run.Seen.After(state.LastRun.Ended) {
			killed.Ended, state.LastRun = run.Seen, &killed
		}
	}
	if r := summary.Refused; r != nil {
		state.Refused = &Refusal{
			Time: r.Time, Lock: Info(r.Lock), Reason: r.Reason, Tool: r.Tool, Holder: verdictNamed(r.Holder),
			Dir: r.Dir, DataDir: r.DataDir, Workspace: r.Workspace, Backend: r.Backend,
			Releasable: r.Releasable, Racy: r.Racy, Recorded: summary.Seen.Lock.ID == r.Lock.ID,
		}
	}
	for _, unsaved := range summary.Unsaved {
		shown := Unsaved{Path: unsaved.Path, Kept: unsaved.Kept, ID: unsaved.ID}
		if origin := unsaved.Origin; origin != nil {
			shown.Dir, shown.Workspace, shown.Tool = origin.Target.Dir, origin.Target.Workspace, origin.Tool
		}
		state.Unsaved = append(state.Unsaved, shown)
	}
	return state
}

func verdictNamed(name string) Verdict {
	return map[string]Verdict{Alive.String(): Alive, Gone.String(): Gone}[name]
}

// PruneOptions say what [Guard.Prune] forgets. The zero value forgets nothing.
type PruneOptions struct {
	_ [0]func()

	// UnusedFor forgets the states on which nothing has run for so long.
	UnusedFor time.Duration

	// DryRun reports what would go, and removes nothing.
	DryRun bool
}

// Prune forgets states that are long unused, and returns their keys. It is safe
// beside running commands. It keeps the audit log, the records of killed applies, and every state that has an
// unsaved state, a live run, or a run that was cut off and may have left its lock.
func (g *Guard) Prune(ctx context.Context, opts PruneOptions) (keys []string, err error) {
	if opts.UnusedFor < 0 {
		return nil, errors.New("statelock: PruneOptions.UnusedFor is negative: use zero to forget nothing")
	} else if opts.UnusedFor == 0 {
		return nil, nil
	}
	states, err := g.journal.States()
	for _, state := range states {
		key, forgotten, forgetErr := state.Forget(ctx, opts.UnusedFor, opts.DryRun)
		if err = errors.Join(err, forgetErr); forgotten {
			keys = append(keys, key)
		}
		if ctx.Err() != nil {
			break
		}
	}
	slices.Sort(keys)
	return keys, journalError(err)
}
