package statelock

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/procsafe/procsafe/statelock/internal/backend"
	"github.com/procsafe/procsafe/statelock/internal/journal"
)

const (
	// maxSigns keeps a reason readable.
	maxSigns = 3

	planOperation  = "OperationTypePlan"
	applyOperation = "OperationTypeApply"
)

// A scene is all that this host knows about who holds a lock. Its methods are
// pure.
type scene struct {
	lock   Info
	place  string // of the state; "" if unknown
	runs   []journal.Run
	users  []backend.User // none unless the holder may be on this host
	canSee bool           // users were looked for, successfully
}

// A finding is [Evidence] with where it came from.
type finding struct {
	Evidence
	source string
	runs   []string // the ended runs that may be the holder
}

func (s scene) weigh() finding {
	if signs := s.signsOfLife(); len(signs) > 0 {
		return finding{Evidence: Evidence{Holder: Alive}, source: strings.Join(signs[:min(len(signs), maxSigns)], "; ")}
	}
	if s.lock.Who == "" || s.lock.Created.IsZero() {
		return finding{Evidence: Evidence{StateComplete: s.lock.Operation == "" && s.allHarmless()},
			source: "the error does not say who took the lock, or when"}
	}
	return s.weighEndedRuns()
}

func (s scene) signsOfLife() (signs []string) {
	for _, run := range s.runs {
		// Whatever its Who and Place: a wrapper may run the tool under another
		// name, and one state can have several addresses.
		if run.Live() && mayPrecede(run.Started, s.lock) {
			signs = append(signs, fmt.Sprintf("the run of %s, or a process that it started, is still running", stamp(run.Started)))
		}
	}
	for _, user := range s.users {
		if mayPrecede(user.Started, s.lock) {
			signs = append(signs, fmt.Sprintf("process %d is working on this state", user.PID))
		}
	}
	return signs
}

func (s scene) weighEndedRuns() finding {
	found := finding{source: "no run in the journal fits the lock's Who and Created"}
	proven, complete := true, true
	for _, run := range s.runs {
		if !s.fits(run) {
			continue
		}
		found.runs = append(found.runs, run.ID)
		complete = complete && run.Outcome == journal.Complete
		if !s.provenDead(run) {
			proven = false
			found.source = fmt.Sprintf("the run of %s fits the lock, but some of its processes cannot be traced", stamp(run.Started))
		} else if proven {
			found.source = fmt.Sprintf("the run of %s fits the lock, and all its processes have ended", stamp(run.Started))
		}
	}
	if len(found.runs) > 0 && proven {
		found.Holder, found.StateComplete = Gone, complete
	}
	return found
}

func (s scene) fits(run journal.Run) bool {
	return !run.Live() && samePlace(run.Place, s.place) && slices.Contains(run.Who, s.lock.Who) &&
		within(s.lock, run.Started, run.Ended) && mayLockFor(run, s.lock.Operation)
}

func (s scene) provenDead(run journal.Run) bool {
	switch run.Outcome {
	case journal.Complete:
		return true
	case journal.Interrupted:
		return run.Inherited || s.canSee
	case journal.Unrecorded:
		return run.Inherited
	}
	return false
}

// allHarmless reports whether some runs may hold the lock, and none of them can
// have left the state incomplete.
func (s scene) allHarmless() bool {
	some := false
	for _, run := range s.runs {
		if samePlace(run.Place, s.place) {
			if run.Outcome != journal.Complete && mayLockFor(run, applyOperation) {
				return false
			}
			some = some || slices.Contains(lockingCommands, run.Command)
		}
	}
	return some
}

func mayLockFor(run journal.Run, operation string) bool {
	switch {
	case run.Command == "":
		return true
	case operation == planOperation:
		return run.Command == "plan" && !run.NoLock
	case operation == applyOperation:
		return (run.Command == "apply" || run.Command == "destroy") && !run.NoLock
	}
	return true
}

// superseded returns those of the ended runs that are on the state whose lock a
// later run has got.
func superseded(runs []journal.Run, ended []string, place string) (ids []string) {
	for _, run := range runs {
		// One that still has its Dir has not been searched for errored.tfstate.
		if slices.Contains(ended, run.ID) && samePlace(run.Place, place) && run.Dir == "" {
			ids = append(ids, run.ID)
		}
	}
	return ids
}

func samePlace(a, b string) bool { return a == b || a == "" || b == "" }

// latest allows for a server that keeps Created only to the second.
func latest(lock Info) time.Time {
	if !lock.Created.IsZero() && lock.Created.Nanosecond() == 0 {
		return lock.Created.Add(time.Second - 1)
	}
	return lock.Created
}

// mayPrecede reports whether what started then can have taken the lock.
func mayPrecede(started time.Time, lock Info) bool {
	return lock.Created.IsZero() || !started.After(latest(lock))
}

// within reports whether the lock is from that span of time. It gives no benefit
// of the doubt, since it leads to a release.
func within(lock Info, from, to time.Time) bool {
	return !lock.Created.Before(from) && !lock.Created.After(to)
}

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }
