package statelock

// This file is the whole answer to "may this lock be released?", and has no
// effects. judge weighs the evidence about the holder, asks the policy, and then
// makes sure that the lock which the tool saw is still the one in the way.

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/procsafe/procsafe/statelock/internal/backend"
	"github.com/procsafe/procsafe/statelock/internal/journal"
)

const (
	planOperation  = "OperationTypePlan"
	applyOperation = "OperationTypeApply"
)

var (
	// Their force-unlock checks the ID and releases in one step.
	atomicBackends = []string{"kubernetes", "gcs", "azurerm"}

	// Words of the operations that create nothing, as the tools name them in a lock.
	harmlessOperations = strings.Fields("plan refresh query invalid init import taint state workspace console")

	// Their force-unlock frees any holder, or nothing.
	hopelessBackends = map[string]string{
		"remote": "frees any holder; unlock the workspace in the service once its run has ended",
		"cloud":  "frees any holder; unlock the workspace in the service once its run has ended",
		"consul": "frees any holder; wait, since the lock expires 15 s after its holder ends",
		"pg":     "does nothing; wait for the holder or stop it, since the lock ends with its database session",
		"local":  "does nothing; wait for the holder or stop it, since the lock ends with its process",
	}
)

// facts are all that is known about a lock that was in a run's way.
type facts struct {
	lock    Info
	backend backend.Backend // of the state that the run asked for
	target  backend.Target
	// chosenKey means that the caller vouches for all runs under the key being on one state.
	chosenKey bool

	// Who may hold it.
	runs        []journal.Run
	processes   []backend.Process // this host's, on the same state
	unreadable  error             // what kept some of this from being known
	canSee      bool              // the process table was searched
	liveness    Verdict           // the answer of Options.Liveness
	livenessErr error

	// What may have happened since the tool saw it.
	started      time.Time   // when the tool started
	running      []time.Time // the start of each run or process that was running then
	otherRelease bool        // another call has tried a release since then
	seenBefore   bool        // the previous start of this call met the same ID
	storeIsNewer bool        // the Store has spoken of the holder only since, which may have unlocked before it ended
	secondHand   bool        // no start of this call has seen the lock

	// What this call can still do.
	atomicUnlock    bool
	canRestart      bool
	hasReleased     bool
	releaseObstacle reasons // why it has no means to release this lock
}

// A judgement says what to do about a lock, and on what grounds.
type judgement struct {
	unlock    bool
	lookAgain bool // start the tool again, to see the lock afresh
	why       reasons
	evidence  Evidence
	source    string // of the evidence, in words
}

func (j judgement) grounds() reasons { return j.why.and(j.source) }

func judge(policy Policy, f facts) judgement {
	j := f.weigh()
	policy.AllowRacy = policy.AllowRacy || f.atomicUnlock
	j.unlock, j.why = policy.decide(f.lock, j.evidence)
	allowed := j.unlock
	keep := func(why reasons) { j.unlock, j.why = false, why }
	outdated := f.otherRelease || allowed && f.needsSecondLook(policy)
	switch {
	case f.hasReleased && allowed:
		keep(because("this call has already released a lock; run again to release another"))
	case f.hasReleased || policy.ForceUnlock == No || j.evidence.Holder == Alive:
		// It is kept already, and a second look would change nothing.
	case outdated && f.canRestart:
		keep(because("the lock may have changed hands since the tool saw it, so the tool runs again"))
		j.lookAgain = true
	case !allowed:
	case outdated && f.secondHand:
		keep(because("on gcs a lock's details can be an earlier holder's, so the tool has to see them twice").
			advise("leave Options.Unlock nil, or use Run"))
	case outdated:
		keep(because("the lock keeps changing hands; run again when the state is quiet"))
	case f.unreadable != nil:
		keep(because(fmt.Sprintf("the evidence could not be read: %v; run again once it can", f.unreadable)))
	case f.livenessErr != nil && policy.ForceUnlock == Auto:
		keep(because("the holder could not be checked: " + f.livenessErr.Error()).advise("run again once Liveness works"))
	case f.releaseObstacle != nil:
		keep(f.releaseObstacle)
	}
	return j
}

// needsSecondLook reports that what the tool saw is not enough for a release.
func (f facts) needsSecondLook(policy Policy) bool {
	// A lock that is known at second hand cannot be looked at, and its release checks the ID.
	return f.mayHaveChangedHands(policy) || f.mayMixHolders() || f.storeIsNewer && !f.secondHand
}

// mayMixHolders allows for gcs, whose ID is a number. The tool reads the details and
// then the ID, so they are surely one holder's only if that ID was seen before.
func (f facts) mayMixHolders() bool {
	isGCS := f.backend.Type == "gcs" || strings.HasPrefix(f.lock.Path, "gs://")
	return isGCS && (!f.seenBefore || f.secondHand)
}

// mayHaveChangedHands reports whether the holder may have been running when the
// tool saw its lock. It can then have released the lock and ended since, and on
// a racy backend a force-unlock would hit the next holder. A lock is known to be
// stuck only if it was seen after its holder had ended.
func (f facts) mayHaveChangedHands(policy Policy) bool {
	if f.lock.Created.IsZero() {
		return false // any live run counts as the holder of such a lock
	}
	if slices.ContainsFunc(f.running, func(started time.Time) bool { return mayPrecede(started, f.lock) }) {
		return true
	}
	// The lock that Yes names is older than this call.
	return policy.ForceUnlock == Auto && !f.seenBefore && mayPrecede(f.started, f.lock)
}

// weigh finds out whether the holder still runs. Any sign of life decides.
func (f facts) weigh() (j judgement) {
	switch j.source = f.signOfLife(); {
	case j.source != "":
		j.evidence.Holder = Alive
	case f.lock.Who == "" || f.lock.Created.IsZero():
		j.source = "the error does not say who took the lock, or when"
		j.evidence.StateComplete = f.lock.Operation == "" && f.noUnfinishedApply()
	default:
		j = f.weighEndedRuns()
	}
	j.evidence.Backend = f.backend.Type
	if f.livenessErr != nil {
		j.source += "; Liveness failed"
	} else if f.liveness != Unknown && j.evidence.Holder != Alive {
		j.evidence.Holder = f.liveness
		j.source += "; Liveness says " + f.liveness.String()
	}
	return j
}

// signOfLife names something that still runs and may have taken the lock.
func (f facts) signOfLife() string {
	var signs []string
	for _, run := range f.runs {
		// Whatever its Who and Place: a wrapper may run the tool under another
		// name, and one state can have several addresses.
		if run.Live() && mayPrecede(run.Started, f.lock) {
			signs = append(signs, describe(run)+", or a process that it started, is still running")
		}
	}
	for _, process := range f.processes {
		if mayPrecede(process.Started, f.lock) {
			signs = append(signs, fmt.Sprintf("process %d is working on this state", process.PID))
		}
	}
	const readable = 3
	return strings.Join(signs[:min(len(signs), readable)], "; ")
}

// weighEndedRuns finds the holder gone if a run is known to have had the lock, and every
// run that can have had it is proven dead.
func (f facts) weighEndedRuns() judgement {
	j := judgement{source: "no run in the journal fits the lock's Who and Created"}
	held, proven, complete := false, true, true
	for _, run := range f.runs {
		if !f.fits(run) {
			continue
		}
		complete = complete && run.Outcome == journal.Complete
		switch {
		case run.Doubt != "":
			proven, j.source = false, describe(run)+" fits the lock: "+run.Doubt
		case run.Unconfirmed && run.Outcome != journal.Complete:
			proven, j.source = false, describe(run)+" fits the lock, but its host may only be cut off from the journal's volume"
		case !f.provenDead(run):
			proven, j.source = false, describe(run)+" fits the lock, but some of its processes cannot be traced"
		case proven && f.hadLock(run):
			held, j.source = true, describe(run)+" had the lock, and all its processes have ended"
		case proven && !held && run.Facts != nil && createdWithin(f.lock, run.Started, run.Facts.Held):
			j.source = describe(run) + " has ended, but had other backend settings or another user, " +
				"so the lock that it got may be another state's"
		case proven && !held:
			j.source = describe(run) + " has ended, but was not seen to get the lock"
		}
	}
	if held && proven {
		j.evidence = Evidence{Holder: Gone, StateComplete: complete}
	}
	return j
}

// fits reports whether the run can have taken the lock.
func (f facts) fits(run journal.Run) bool {
	return !run.Live() && run.MayBeAt(f.backend.Place()) && slices.Contains(run.Who, f.lock.Who) &&
		createdWithin(f.lock, run.Started, run.Ended) && mayLockFor(run, f.lock.Operation)
}

// hadLock reports whether the run got past this state's lock after the lock was created. One that
// only waited, or was killed before it asked, fits the lock of whoever took it meanwhile.
func (f facts) hadLock(run journal.Run) bool {
	return wasOn(run, f.target, f.chosenKey) && createdWithin(f.lock, run.Started, run.Facts.Held)
}

// wasOn reports whether a run of the state's key surely used its backend. The key stands in where
// there is no backend to compare, as for a wrapper, whose directory looks local.
func wasOn(run journal.Run, target backend.Target, chosenKey bool) bool {
	if run.Facts == nil {
		return false
	}
	theirs := run.Facts.Target
	cannotCompare := !target.IsKnown() || !theirs.IsKnown() || theirs.Type == "local"
	return backend.SurelySame(theirs, target) || target.Type == "local" || chosenKey && cannotCompare
}

// provenDead reports whether the free file lock of a run speaks for all its
// processes, or something else does.
func (f facts) provenDead(run journal.Run) bool {
	switch run.Outcome {
	case journal.Complete:
		return true
	case journal.Interrupted:
		return run.Inherited || f.canSee
	case journal.Unrecorded:
		return run.Inherited
	}
	return false
}

// noUnfinishedApply reports whether some runs may hold the lock, and none of
// them can have left the state incomplete.
func (f facts) noUnfinishedApply() bool {
	some := false
	for _, run := range f.runs {
		if run.MayBeAt(f.backend.Place()) {
			if run.Outcome != journal.Complete && mayLockFor(run, applyOperation) {
				return false
			}
			some = some || backend.NeedsLock(run.Command)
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

// latestCreation allows for a server that keeps Created only to the second.
func latestCreation(lock Info) time.Time {
	if !lock.Created.IsZero() && lock.Created.Nanosecond() == 0 {
		return lock.Created.Add(time.Second - 1)
	}
	return lock.Created
}

// mayPrecede reports whether what started then can have taken the lock.
func mayPrecede(started time.Time, lock Info) bool {
	return lock.Created.IsZero() || !started.After(latestCreation(lock))
}

// createdWithin gives no benefit of the doubt, since it leads to a release.
func createdWithin(lock Info, from, to time.Time) bool {
	return !lock.Created.Before(from) && !lock.Created.After(to)
}

func describe(run journal.Run) string { return "the run of " + run.Started.UTC().Format(time.RFC3339) }

// Decide says whether the lock may be released. It is a pure function.
//
// No mode releases a lock that has no ID, whose holder is Alive, on a racy
// backend without AllowRacy, or on remote, cloud, consul, pg or local.
//
// Auto knows an apply by lock.Operation, so pass that on. One that is missing or
// not known counts as an apply.
func (p Policy) Decide(lock Info, ev Evidence) Decision {
	unlock, why := p.decide(lock, ev)
	return Decision{Unlock: unlock, Reason: why.String()}
}

func (p Policy) decide(lock Info, ev Evidence) (unlock bool, why reasons) {
	ev.Backend = strings.ToLower(strings.TrimSpace(ev.Backend))
	if obstacle := absoluteObstacle(lock, ev.Backend, ev.Holder); obstacle != "" {
		return false, because(obstacle)
	}
	obstacles := p.modeObstacles(lock, ev)
	if !p.AllowRacy && !slices.Contains(atomicBackends, ev.Backend) {
		obstacles = append(obstacles, racyObstacle(ev.Backend))
	}
	switch {
	case len(obstacles) > 0:
		return false, obstacles
	case p.ForceUnlock == Yes:
		return true, because("it is the lock that was named")
	case ev.Holder == Gone:
		return true, because("the holder is gone")
	}
	return true, because("SoleUser is set and the holder is not known to be alive")
}

// absoluteObstacle is one that no policy overcomes.
func absoluteObstacle(lock Info, backend string, holder Verdict) string {
	switch why, hopeless := hopelessBackends[backend]; {
	case hopeless:
		return fmt.Sprintf("on the %s backend force-unlock %s", backend, why)
	case strings.TrimSpace(lock.ID) == "":
		return "the lock error gives no lock ID, and only a known ID is released; " +
			"try again, or find the lock in the backend and release it by hand"
	case holder != Unknown && holder != Gone:
		return "the holder is alive; wait for it to end, or stop it"
	}
	return ""
}

func (p Policy) modeObstacles(lock Info, ev Evidence) (obstacles reasons) {
	byName := fmt.Sprintf(`ForceUnlock to "yes" with LockIdentifier %.100q`, lock.ID)
	switch {
	case p.ForceUnlock == Yes && strings.TrimSpace(p.LockIdentifier) == "":
		return because("LockIdentifier is empty").advise("once the holder has ended, set " + byName)
	case p.ForceUnlock == Yes && p.LockIdentifier != lock.ID:
		return because(fmt.Sprintf("the setting names another lock, %.100q", p.LockIdentifier)).
			advise("once the holder has ended, set " + byName)
	case p.ForceUnlock == Yes:
		return nil
	case p.ForceUnlock != Auto:
		return because("automatic release is off").
			advise(fmt.Sprintf(`ForceUnlock is %q; set it to "auto", or once the holder has ended set %s`, p.ForceUnlock, byName))
	}
	if ev.Holder != Gone && !p.SoleUser {
		obstacles = obstacles.and("nothing proves that the holder is gone").
			advise("supply Liveness, set SoleUser if nothing else uses this state, or once the holder has ended set " + byName)
	}
	if mayBeIncomplete(lock, ev) && !p.AfterApply {
		obstacles = obstacles.and("the holder may be an apply that did not finish, so the state may be incomplete").
			advise("set AfterApply to accept that")
	}
	return obstacles
}

func racyObstacle(backend string) reason {
	subject := fmt.Sprintf("the %.40q backend does not", backend)
	if backend == "" {
		subject = "the backend is unknown and may not"
	}
	return reason{subject + " check the ID and release in one step", "set AllowRacy to accept that"}
}

func mayBeIncomplete(lock Info, ev Evidence) bool {
	operation := strings.ToLower(lock.Operation)
	has := func(word string) bool { return strings.Contains(operation, word) }
	return !ev.StateComplete && (has("apply") || has("destroy") || !slices.ContainsFunc(harmlessOperations, has))
}
