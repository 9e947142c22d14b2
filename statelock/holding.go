package statelock

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/procsafe/procsafe/statelock/internal/backend"
	"github.com/procsafe/procsafe/statelock/internal/journal"
	"github.com/procsafe/procsafe/statelock/internal/pace"
	"github.com/procsafe/procsafe/statelock/internal/statefile"
)

const (
	// A run is searched for a provider often at first, when most get the lock.
	firstProviderLook, lastProviderLook = 10 * time.Millisecond, 250 * time.Millisecond

	// signInterval bounds the records of a wrapper, whose every sign counts.
	signInterval = 250 * time.Millisecond
)

// A holding records that a run has got past the state lock. A holder never learns its lock's ID,
// so this is all that tells it from a run that only waited while someone else, of the same name,
// took the lock. A nil holding records nothing.
type holding struct {
	at *launch
	// repeats is set for a wrapper, which may take the lock again for each step.
	repeats bool
	// showsProgress is not set for a command such as "show", which prints a plan with no lock.
	showsProgress bool

	held    atomic.Bool
	failing atomic.Bool     // it has printed an error, and is about to unlock
	got     chan struct{}   // closed with held
	running context.Context // ends with the run
	stop    context.CancelFunc
	tasks   sync.WaitGroup

	mu       sync.Mutex
	file     journal.FactsFile
	facts    journal.Facts
	onChange func(journal.Facts) // may be nil
}

func newHolding(at *launch, file journal.FactsFile, facts journal.Facts) *holding {
	h := &holding{at: at, repeats: at.subcommand() == "", file: file, facts: facts, got: make(chan struct{})}
	h.showsProgress = (h.repeats || backend.NeedsLock(at.inv.Subcommand)) && at.inv.Bool("lock", true)
	h.running, h.stop = context.WithCancel(context.Background())
	return h
}

// wanted reports whether a sign of progress would add anything.
func (h *holding) wanted() bool {
	return h != nil && h.showsProgress && (h.repeats || !h.held.Load())
}

// note records a sign. If that fails, the run proves nothing.
func (h *holding) note() {
	h.mu.Lock()
	defer h.mu.Unlock()
	isKnown := h.held.Load() && !h.repeats
	if isKnown || h.running.Err() != nil || time.Since(h.facts.Held) < signInterval {
		return
	}
	h.facts.Held = time.Now().UTC()
	h.confirmTarget()
	h.record()
	if !h.held.Swap(true) {
		close(h.got)
		h.tasks.Go(func() { _ = h.file.Flush() })
	}
}

func (h *holding) record() {
	if _ = h.file.Replace(h.facts); h.onChange != nil {
		h.onChange(h.facts)
	}
}

// confirmTarget allows for a directory that has changed between our look and the tool's.
func (h *holding) confirmTarget() {
	before := h.at.backend
	switch now, err := backend.Recorded(h.at.inv); {
	case h.repeats && err == nil: // its first step may have been an init
		h.facts.Target = now.Target()
	case err != nil || now.Workspace != before.Workspace || !before.UsesPlan() && !before.Same(now):
		h.facts.Target.Access = ""
	}
}

// rebase records what was read while the run had the lock. After its end, that may be a later run's work.
func (h *holding) rebase(base *statefile.State) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if base != nil && h.running.Err() == nil && !h.failing.Load() {
		h.facts.StartFrom(base)
		h.record() // if that fails, the older base only makes a push need a person
	}
}

// watchProviders takes a provider for a sign too. One starts long before the first line of
// progress, and RunFunc sees no output.
func (h *holding) watchProviders(pid int, only *backend.Target) {
	if !h.wanted() {
		return
	}
	h.tasks.Go(func() {
		for pause := firstProviderLook; !h.held.Load(); pause = min(pause*5/4, lastProviderLook) {
			if !pace.Sleep(h.running, pause) {
				return
			}
			if backend.HasStartedProvider(pid, only) {
				h.note()
			}
		}
	})
}

// end returns the run's facts. It may be called again.
func (h *holding) end() *journal.Facts {
	h.mu.Lock()
	h.stop()
	h.mu.Unlock()
	h.tasks.Wait()
	_ = h.file.Close() // each line was written when it was added
	return &h.facts
}
