package statelock

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// A Policy says which locks may be released. The zero value releases none.
type Policy struct {
	ForceUnlock Mode

	// LockIdentifier is the ID of the lock that Yes releases. The other modes
	// ignore it.
	LockIdentifier string

	// SoleUser declares that nothing but this runner ever uses the state, so
	// that Auto may release a lock whose holder is Unknown.
	SoleUser bool

	// AfterApply lets Auto release the lock of an apply that did not finish.
	// The state may then lack resources that exist.
	AfterApply bool

	// AllowRacy accepts a backend that does not check the ID and release in
	// one step, such as s3 and http. If the lock changes hands just before the
	// release, the new holder loses it.
	AllowRacy bool
}

// A Verdict says whether the holder of a lock still runs.
type Verdict int

const (
	// Unknown means that there is no proof either way.
	Unknown Verdict = iota
	// Alive means that the holder, or something that it started, may still run.
	Alive
	// Gone means that the holder has ended.
	Gone
)

// String returns "unknown", "alive" or "gone".
func (v Verdict) String() string {
	if v < Unknown || v > Gone {
		return "Verdict(" + strconv.Itoa(int(v)) + ")"
	}
	return [...]string{Unknown: "unknown", Alive: "alive", Gone: "gone"}[v]
}

// Evidence is what is known about a lock beyond its [Info].
type Evidence struct {
	// Backend is the backend's type, such as "kubernetes" or "s3". One that is
	// empty or not known is treated as racy.
	Backend string

	Holder Verdict

	// StateComplete means that the holder is known to have saved all that it
	// changed, as an apply has that failed only to release its lock.
	StateComplete bool
}

// A Decision is the answer of [Policy.Decide].
type Decision struct {
	Unlock bool
	// Reason is for people. For a refusal it says what would allow the release.
	Reason string
}

var (
	// Their force-unlock checks the ID and releases in one step.
	atomicBackends = []string{"kubernetes", "gcs", "azurerm"}

	// Their force-unlock frees any holder, or nothing.
	hopelessBackends = map[string]string{
		"remote": "frees any holder; unlock the workspace in the service once its run has ended",
		"cloud":  "frees any holder; unlock the workspace in the service once its run has ended",
		"consul": "frees any holder; wait, since the lock expires 15 s after its holder ends",
		"pg":     "does nothing; wait for the holder or stop it, since the lock ends with its database session",
		"local":  "does nothing; wait for the holder or stop it, since the lock ends with its process",
	}
)

// Validate returns an error for a mode that does not exist, and for Yes without
// a LockIdentifier. [Open] calls it.
func (p Policy) Validate() error {
	switch {
	case !p.ForceUnlock.valid():
		return unknownMode(p.ForceUnlock.String())
	case p.ForceUnlock == Yes && strings.TrimSpace(p.LockIdentifier) == "":
		return errors.New(`statelock: force-unlock mode "yes" needs a lock identifier: set LockIdentifier to the ID in the lock error`)
	}
	return nil
}

// Decide says whether the lock may be released. It is a pure function.
//
// No mode releases a lock that has no ID, whose holder is Alive, on a racy
// backend without AllowRacy, or on remote, cloud, consul, pg or local.
//
// Auto knows an apply by lock.Operation, so pass that on. On http, where
// Terraform up to 1.14 hides it, an Unknown holder's lock without one counts as
// an apply's.
func (p Policy) Decide(lock Info, ev Evidence) Decision {
	ev.Backend = strings.ToLower(strings.TrimSpace(ev.Backend))
	if obstacle := absoluteObstacle(lock, ev.Backend, ev.Holder); obstacle != "" {
		return Decision{Reason: obstacle}
	}
	obstacles := p.modeObstacles(lock, ev)
	if !p.AllowRacy && !slices.Contains(atomicBackends, ev.Backend) {
		obstacles = append(obstacles, racyObstacle(ev.Backend))
	}
	switch {
	case len(obstacles) > 0:
		return Decision{Reason: strings.Join(obstacles, "; also, ")}
	case p.ForceUnlock == Yes:
		return Decision{Unlock: true, Reason: "LockIdentifier names this lock"}
	case ev.Holder == Gone:
		return Decision{Unlock: true, Reason: "the holder is gone"}
	}
	return Decision{Unlock: true, Reason: "SoleUser is set and the holder is not known to be alive"}
}

// absoluteObstacle is one that no policy overcomes.
func absoluteObstacle(lock Info, backend string, holder Verdict) string {
	switch why, hopeless := hopelessBackends[backend]; {
	case hopeless:
		return fmt.Sprintf("on the %s backend force-unlock %s", backend, why)
	case strings.TrimSpace(lock.ID) == "":
		return "the lock error gives no lock ID, and only a known ID is released; try again, or find the lock in the backend and release it by hand"
	case holder != Unknown && holder != Gone:
		return "the holder is alive; wait for it to end, or stop it"
	}
	return ""
}

func (p Policy) modeObstacles(lock Info, ev Evidence) (obstacles []string) {
	byName := fmt.Sprintf(`ForceUnlock to "yes" with LockIdentifier %.100q`, lock.ID)
	switch {
	case p.ForceUnlock == Yes && strings.TrimSpace(p.LockIdentifier) == "":
		return []string{"LockIdentifier is empty; once the holder has ended, set " + byName}
	case p.ForceUnlock == Yes && p.LockIdentifier != lock.ID:
		return []string{fmt.Sprintf("LockIdentifier names another lock, %.100q; once the holder has ended, set %s", p.LockIdentifier, byName)}
	case p.ForceUnlock == Yes:
		return nil
	case p.ForceUnlock != Auto:
		return []string{fmt.Sprintf(`ForceUnlock is %q; set it to "auto", or once the holder has ended set %s`, p.ForceUnlock, byName)}
	}
	if ev.Holder != Gone && !p.SoleUser {
		obstacles = append(obstacles, "nothing proves that the holder is gone; supply Liveness, "+
			"set SoleUser if nothing else uses this state, or once the holder has ended set "+byName)
	}
	if mayBeIncomplete(lock, ev) && !p.AfterApply {
		obstacles = append(obstacles, "the holder may be an apply that did not finish, so the state may be incomplete; set AfterApply to accept that")
	}
	return obstacles
}

func racyObstacle(backend string) string {
	subject := fmt.Sprintf("the %.40q backend does not", backend)
	if backend == "" {
		subject = "the backend is unknown and may not"
	}
	return subject + " check the ID and release in one step; set AllowRacy to accept that"
}

func mayBeIncomplete(lock Info, ev Evidence) bool {
	operation := strings.ToLower(lock.Operation)
	hidden := operation == "" && ev.Backend == "http" && ev.Holder == Unknown
	return !ev.StateComplete && (hidden || strings.Contains(operation, "apply") || strings.Contains(operation, "destroy"))
}
