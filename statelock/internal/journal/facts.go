package journal

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/procsafe/procsafe/internal/alive"
	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/statelock/internal/backend"
	"github.com/procsafe/procsafe/statelock/internal/statefile"
)

const factsPrefix, factsSuffix = "run-", ".jsonl"

// An Origin says which state a run worked on, and from where it started.
type Origin struct {
	Target backend.Target `json:"target"`
	Tool   string         `json:"tool,omitempty"` // its path, if that is known

	// Base is what the backend had before an apply, or nil if that is not known. If it is
	// out of date it is too old, never too new.
	Base *statefile.Revision `json:"base,omitempty"`
	// Sample stands for some objects of that state, by which a copy of it is known.
	Sample []string `json:"sample,omitempty"`

	// MovedTo is where the state has gone since, the last place first.
	MovedTo []backend.Target `json:"-"`
	// Leaving is the data directory of an init that may have copied the state, if nobody has looked since.
	Leaving string `json:"-"`
}

// StartFrom records what the backend has.
func (o *Origin) StartFrom(base *statefile.State) {
	const sampleSize = 64
	marks := base.Marks()
	o.Base, o.Target.Lineage, o.Sample = &base.Revision, base.Lineage, marks[:min(len(marks), sampleSize)]
}

// IsSampledIn reports whether a state has any of the objects that the run began with.
func (o *Origin) IsSampledIn(state *statefile.State) bool {
	return slices.ContainsFunc(state.Marks(), func(mark string) bool { return slices.Contains(o.Sample, mark) })
}

// HasMovedTo reports whether the state has gone to target since the run.
func (o *Origin) HasMovedTo(target backend.Target) bool {
	return o != nil && slices.ContainsFunc(o.MovedTo, func(to backend.Target) bool { return backend.SurelySame(to, target) })
}

// IsAt reports whether target is the last of its [Origin.Places].
func (o *Origin) IsAt(target backend.Target) bool { return backend.SurelySame(o.Places()[0], target) }

// WasAt reports whether target is one of its [Origin.Places].
func (o *Origin) WasAt(target backend.Target) bool {
	return backend.SurelySame(o.Target, target) || o.HasMovedTo(target)
}

// Places returns where the state has been, the last place first.
func (o *Origin) Places() []backend.Target { return append(slices.Clip(o.MovedTo), o.Target) }

// Facts are what version 1 of runs.json has no field for. They are in a file of their own, since
// an earlier release would strip them. Each line of it replaces the one before.
type Facts struct {
	Version int `json:"version"`
	Origin

	// Held is a time by which the run had got the state lock, or zero if nothing has shown that.
	Held time.Time `json:"held,omitzero"`
}

func (s *State) factsPath(runID string) string {
	return filepath.Join(s.dir, factsPrefix+runID+factsSuffix)
}

func (s *State) readFacts(runID string) (last *Facts, err error) {
	data, err := disk.ReadFile(s.factsPath(runID))
	for line := range bytes.Lines(data) {
		facts, found, err := disk.Decode[Facts](s.factsPath(runID), line, Version)
		if err != nil {
			return nil, err
		} else if found {
			last = &facts
		}
	}
	return last, err
}

// A FactsFile takes the facts of one run.
type FactsFile struct{ *disk.Log }

// OpenFacts writes the first facts of a run that has just been started. It does not wait for the
// disk: a run that has lost them proves nothing, and allows no push.
func (l *Ledger) OpenFacts(runID string, facts Facts) (FactsFile, error) {
	log, err := disk.OpenLog(l.state.factsPath(runID))
	if err != nil {
		return FactsFile{}, err
	}
	file := FactsFile{log}
	if err := file.Replace(facts); err != nil {
		_ = log.Close() // err is the cause
		return FactsFile{}, err
	}
	return file, nil
}

// Replace needs no lock, and survives a kill once it has returned.
func (f FactsFile) Replace(facts Facts) error {
	facts.Version = Version
	line, err := json.Marshal(facts)
	if err != nil {
		return err
	}
	return f.Add(line)
}

// removeForgottenFacts also tidies up after an earlier release, which forgets only the run.
func (l *Ledger) removeForgottenFacts() {
	entries, _ := os.ReadDir(l.state.dir) // the next save tries again
	for _, entry := range entries {
		id, isFacts := strings.CutSuffix(strings.TrimPrefix(entry.Name(), factsPrefix), factsSuffix)
		if isFacts && strings.HasPrefix(entry.Name(), factsPrefix) && l.index(id) < 0 {
			_ = os.Remove(l.state.factsPath(id))
		}
	}
}

// RunsElsewhere returns the live runs under other keys that may be on the target's state, which
// can have several addresses.
func (s *State) RunsElsewhere(target backend.Target) (live []Run, err error) {
	states, err := s.journal.States()
	if err != nil {
		return nil, err
	}
	for _, other := range states {
		if other.Is(s) {
			continue
		}
		stored, err := other.read()
		if err != nil {
			return nil, err
		}
		for _, run := range stored.Runs {
			if run.Facts != nil && backend.MaySame(run.Facts.Target, target) && other.isHeld(run) {
				live = append(live, run)
			}
		}
	}
	return live, nil
}

// DeadHolders returns the IDs of the runs that had got the state lock and have no process left. It
// takes no lock, so it only says when a closer look is worth while.
func (s *State) DeadHolders() (ids []string) {
	stored, _ := s.read() // the closer look reports it
	for _, run := range stored.Runs {
		if run.Facts != nil && !run.Facts.Held.IsZero() && !s.isHeld(run) {
			ids = append(ids, run.ID)
		}
	}
	return ids
}

// isHeld takes a slot that cannot be asked for one that is held.
func (s *State) isHeld(run Run) bool {
	if !run.Live() {
		return false
	}
	answer, err := alive.Ask(s.slotPath(run.Slot))
	return answer != alive.Gone && !disk.IsAbsent(err)
}
