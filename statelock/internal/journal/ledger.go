package journal

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/procsafe/procsafe/internal/alive"
	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/lockfile"
)

// maxEnded bounds the ended runs of a state. They pile up only while no run
// gets the lock.
const maxEnded = 32

const (
	ledgerName      = "runs.json"
	gateName        = "gate.lock"
	recoveryPurpose = "judging the state lock"
)

// contents is the file runs.json.
type contents struct {
	Version int    `json:"version"`
	State   string `json:"state"` // for people
	// Release changes before each attempt to release the state lock.
	Release  string   `json:"release,omitempty"`
	Runs     []Run    `json:"runs"`
	Resolved []string `json:"resolved,omitempty"` // digests of errored.tfstate files
}

func (s *State) runLockPath(number int) string {
	return s.path("run-" + strconv.Itoa(number) + ".lock")
}

// read takes a file that is missing or torn for an empty one.
func (s *State) read() (contents, error) {
	stored, _, err := disk.ReadRecord[contents](s.path(ledgerName), Version)
	stored.Runs = slices.DeleteFunc(stored.Runs, func(run Run) bool { return !run.wellFormed() })
	for i := 0; i < len(stored.Runs) && err == nil; i++ {
		stored.Runs[i].Facts, err = readFacts(s.factsPath(stored.Runs[i].ID))
	}
	return stored, err
}

func (s *State) hasEmptyLedger() bool {
	ledger, err := disk.Lstat(s.path(ledgerName))
	return err == nil && ledger.Mode.IsRegular() && ledger.Size == 0
}

// A Ledger is a state's runs.json, locked by gate.lock against every other
// goroutine and process. While it is open, no guarded run on the state starts.
type Ledger struct {
	contents
	state *State
	gate  *lockfile.Lock
	hold  *alive.Hold // of gate
}

// Lock opens the ledger.
func (s *State) Lock(ctx context.Context) (*Ledger, error) { return s.lock(ctx, lockfile.Options{}) }

// WithLedger calls use while the ledger is open. It saves nothing by itself.
func (s *State) WithLedger(ctx context.Context, use func(*Ledger) error) error {
	ledger, err := s.Lock(ctx)
	if err != nil {
		return err
	}
	defer ledger.Close()
	return use(ledger)
}

// LockForRecovery is [State.Lock] for a holder that can take seconds: those who
// wait say so, and [Ledger.Gate] can be given to a child.
func (s *State) LockForRecovery(ctx context.Context) (*Ledger, error) {
	return s.lock(ctx, lockfile.Options{Inherit: alive.Supported, Purpose: recoveryPurpose})
}

func (s *State) lock(ctx context.Context, opts lockfile.Options) (*Ledger, error) {
	opts.OnWait = func(holder lockfile.Holder) {
		if holder.Purpose == recoveryPurpose {
			s.logger.InfoContext(ctx, "waiting for another recovery", "state", s.key, "holder", holder)
		}
	}
	if err := disk.MkdirPrivate(s.dir); err != nil { // it can have been deleted during a run
		return nil, err
	}
	gate, err := lockfile.Acquire(ctx, s.path(gateName), opts)
	if err != nil {
		return nil, err
	}
	stored, err := s.read()
	if err != nil {
		return nil, errors.Join(err, gate.Release())
	}
	return &Ledger{contents: stored, state: s, gate: gate, hold: alive.New(gate)}, nil
}

// Close unlocks the ledger without saving it, also if a daemon that a child
// left behind has inherited [Ledger.Gate].
func (l *Ledger) Close() {
	_ = l.hold.Revoke() // Save reports a gate that was replaced
}

// Gate returns what keeps the ledger locked. After [State.LockForRecovery] a child
// can inherit it.
func (l *Ledger) Gate() *alive.Hold { return l.hold }

// Save makes the ledger durable.
func (l *Ledger) Save() error {
	if err := l.gate.Check(); err != nil {
		return err
	}
	l.trim()
	defer l.removeForgottenFacts()
	if len(l.Runs) == 0 && len(l.Resolved) == 0 {
		// If a power loss brings it back, its runs look killed, as they might be.
		if err := os.Truncate(l.state.path(ledgerName), 0); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	}
	l.Version, l.State = Version, cut(l.state.Key())
	data, err := json.Marshal(l.contents)
	if err != nil {
		return err
	}
	// An empty file, the usual case, has nothing to lose to a torn write, and
	// filling it waits for the disk once where a rename waits twice.
	if l.state.hasEmptyLedger() {
		return disk.AppendLine(l.state.path(ledgerName), data)
	}
	return disk.WriteFile(l.state.path(ledgerName), append(data, '\n'))
}

// trim keeps both ends: the holder of a stuck lock is the oldest run, or, if
// that lock was removed by hand, one of the newest.
func (l *Ledger) trim() {
	ended := l.ids(func(run Run) bool { return !run.Live() })
	if len(ended) > maxEnded {
		l.Forget(ended[maxEnded/2 : len(ended)-maxEnded/2]...)
	}
}

// Start gives run an ID, a run lock and its start time, and saves the ledger. The
// caller keeps the Hold until the run has ended. Call [Ledger.Sweep] first, and
// [Ledger.OpenFacts] next.
func (l *Ledger) Start(ctx context.Context, run *Run) (*alive.Hold, error) {
	for number := 0; ; number++ {
		if slices.ContainsFunc(l.Runs, func(other Run) bool { return other.Live() && other.LockNumber == number }) {
			continue
		}
		held, err := lockfile.Acquire(ctx, l.state.runLockPath(number), lockfile.Options{NoWait: true, Inherit: run.Inherited})
		if errors.Is(err, lockfile.ErrLocked) {
			continue // by a daemon of a run that was killed and is forgotten
		}
		if err != nil {
			return nil, err
		}
		run.ID, run.LockNumber, run.Started = rand.Text(), number, time.Now().UTC()
		run.Seen = run.Started
		l.Runs = append(l.Runs, *run)
		hold := alive.New(held)
		l.addWitness(hold, *run)
		if err := l.Save(); err != nil {
			_ = hold.Release() // err is the cause
			return nil, err
		}
		return hold, nil
	}
}

// Update replaces the record of run. If that was lost, so may the run lock's file
// have been, and a new one of that name says nothing about the run's tree.
func (l *Ledger) Update(run Run) {
	if at := l.index(run.ID); at >= 0 {
		run.Inherited, run.Facts = l.Runs[at].Inherited, l.Runs[at].Facts
		l.Runs[at] = run
	} else {
		run.Inherited = false
		l.Runs = append(l.Runs, run)
	}
}

// Forget removes runs.
func (l *Ledger) Forget(ids ...string) {
	l.Runs = slices.DeleteFunc(l.Runs, func(run Run) bool { return slices.Contains(ids, run.ID) })
}

// Over returns the IDs of the runs that are [Run.Over].
func (l *Ledger) Over() []string { return l.ids(Run.Over) }

func (l *Ledger) ids(match func(Run) bool) (ids []string) {
	for _, run := range l.Runs {
		if match(run) {
			ids = append(ids, run.ID)
		}
	}
	return ids
}

// Retire forgets those of the runs that were on a state where they are known to hold no
// lock. One that has not been searched for errored.tfstate stays.
func (l *Ledger) Retire(ids []string, wasThere func(Run) bool) {
	l.Runs = slices.DeleteFunc(l.Runs, func(run Run) bool {
		return slices.Contains(ids, run.ID) && run.Dir == "" && wasThere(run)
	})
}

// Find returns a copy of a run's record, or nil.
func (l *Ledger) Find(id string) *Run {
	if at := l.index(id); at >= 0 {
		run := l.Runs[at]
		return &run
	}
	return nil
}

func (l *Ledger) index(id string) int {
	return slices.IndexFunc(l.Runs, func(run Run) bool { return run.ID == id })
}

// NoteRelease tells the runs under way that what they saw of the state lock is
// out of date.
func (l *Ledger) NoteRelease() { l.Release = rand.Text() }

// Sweep ends the runs whose run locks are free. It waits up to patience in all for
// those that started no later than waitFor.
func (l *Ledger) Sweep(ctx context.Context, waitFor time.Time, patience time.Duration) {
	began := time.Now()
	for i := range l.Runs {
		run := &l.Runs[i]
		if !run.Live() {
			continue
		}
		path := l.state.runLockPath(run.LockNumber)
		var wait time.Duration
		if !run.Started.After(waitFor) {
			wait = patience
		}
		if run.Outcome != Unrecorded {
			wait = max(wait, forkTime)
		}
		if !run.isOfThisHost() && errors.Is(disk.CheckLocks(l.state.dir), errors.ErrUnsupported) {
			// Its lock does not reach this host, so a free one proves nothing.
			if time.Since(run.Seen) < silenceLimit {
				continue
			}
			run.Outcome = Escaped
		} else if answer, err := awaitLock(ctx, path, began.Add(wait)); errors.Is(err, fs.ErrNotExist) {
			// The run may hold the file that was deleted.
			run.Inherited, run.Outcome = false, Unrecorded
		} else if answer != alive.Gone {
			continue
		}
		silence := time.Since(run.Seen)
		if !run.isOfThisHost() && disk.IsRemote(l.state.dir) {
			silence = orphanWindow // this host's clock cannot tell
		}
		run.end(silence)
		removeTemporaries(l.state.dir)
	}
	l.hearWitnesses()
}

func awaitLock(ctx context.Context, path string, deadline time.Time) (alive.Answer, error) {
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	return alive.Await(ctx, path)
}

// removeTemporaries deletes what killed writers left. A copy of an unsaved
// state is written outside the gate, so only old files go.
func removeTemporaries(dir string) {
	entries, _ := os.ReadDir(dir) // the next sweep tries again
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && disk.IsTemp(entry.Name()) && time.Since(info.ModTime()) > time.Hour {
			_ = os.RemoveAll(filepath.Join(dir, entry.Name()))
		}
	}
}
