package journal

import (
	"encoding/json"
	"os"
	"strings"
	"time"

	"github.com/procsafe/procsafe/internal/alive"
	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/statelock/internal/backend"
)

const factsPrefix, factsSuffix = "run-", ".jsonl"

// Facts are what version 1 of runs.json has no field for. They are in a file of their own, since
// an earlier release would strip them. Each line of it replaces the one before.
type Facts struct {
	Version int `json:"version"`
	Origin

	// Held is a time by which the run had got the state lock, or zero if nothing has shown that.
	Held time.Time `json:"held,omitzero"`
}

func (s *State) factsPath(runID string) string {
	return s.path(factsPrefix + runID + factsSuffix)
}

// readFacts returns nil for a run that has none.
func readFacts(path string) (*Facts, error) {
	all, err := readLog[Facts](path)
	if err != nil || len(all) == 0 {
		return nil, err
	}
	return &all[len(all)-1], nil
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

// isHeld takes a run lock that cannot be asked for one that is held.
func (s *State) isHeld(run Run) bool {
	if !run.Live() {
		return false
	}
	answer, err := alive.Ask(s.runLockPath(run.LockNumber))
	return answer != alive.Gone && !disk.IsAbsent(err)
}
