package journal

// An errored.tfstate does not say which state it belongs to. This file finds the run that wrote it.

import (
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"time"

	"github.com/procsafe/procsafe/statelock/internal/backend"
	"github.com/procsafe/procsafe/statelock/internal/statefile"
)

// A Claim is what a run's output said about saving the state.
type Claim int

// A run is Silent if it goes on, was killed, or failed for another reason.
const (
	Succeeded Claim = iota
	Silent
	SaveFailed
)

// A suspect is a run that may have written a file.
type suspect struct {
	state *State
	run   Run
	claim Claim
}

// mayBeOf allows for a file system that rounds times.
func (o original) mayBeOf(run Run) bool { return !o.modified.Before(run.Started.Add(-time.Second)) }

// rivalsOf returns the other runs in the run's directory that may have written the file.
func (j *Journal) rivalsOf(run Run, file original) (rivals []suspect) {
	here, _ := os.Stat(run.Dir) // nil is the same as no other
	states, _ := j.States()     // a run that cannot be read makes its own claim later
	for _, state := range states {
		stored, _ := state.read()
		for _, other := range stored.Runs {
			if other.ID == run.ID || other.Dir == "" || !other.mayLeaveState() || !file.mayBeOf(other) {
				continue
			}
			if there, err := os.Stat(other.Dir); err == nil && os.SameFile(here, there) {
				rivals = append(rivals, suspect{state, other, Silent})
			}
		}
	}
	return rivals
}

// likeliestWriters returns more than one only if nothing tells them apart.
func likeliestWriters(file original, suspects []suspect) []suspect {
	state, _ := statefile.Parse(file.data) // a torn one has no lineage
	compare := func(a, b suspect) int {
		return slices.Compare(a.likelihood(state.Lineage), b.likelihood(state.Lineage))
	}
	best := slices.MaxFunc(suspects, compare)
	return slices.DeleteFunc(suspects, func(other suspect) bool { return compare(other, best) < 0 })
}

// likelihood lists the signs, the strongest first.
func (w suspect) likelihood(lineage string) []int {
	startedFromIt, hadTheLock := 0, 0
	if facts := w.run.Facts; facts != nil {
		switch {
		case lineage == "" || facts.Base == nil || facts.Base.Lineage == "":
		case facts.Base.Lineage == lineage:
			startedFromIt = 1
		default:
			startedFromIt = -1
		}
		if !facts.Held.IsZero() {
			hadTheLock = 1
		}
	}
	return []int{startedFromIt, int(w.claim), hadTheLock}
}

// areSure reports whether the file surely belongs to the state that its writers recorded, and builds
// on their base. A wrapper can have run the tool on any state.
func areSure(file original, writers []suspect) bool {
	state, _ := statefile.Parse(file.data) // a torn one cannot be pushed
	first := writers[0].run.Facts
	return !slices.ContainsFunc(writers, func(w suspect) bool {
		facts := w.run.Facts
		if facts == nil || w.run.Command == "" || file.path != filepath.Join(w.run.Dir, erroredName) {
			return true
		}
		isAnothers := w.claim != SaveFailed && (w.claim == Succeeded || w.likelihood(state.Lineage)[0] < 0)
		return isAnothers || !backend.SurelySame(first.Target, facts.Target) || !reflect.DeepEqual(first.Base, facts.Base)
	})
}
