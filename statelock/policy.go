package statelock

import (
	"errors"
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
