package journal

import (
	"os"
	"path/filepath"
	"strings"
	"time"
)

const (
	// Heartbeat is how often a runner confirms that it is still there.
	Heartbeat = 30 * time.Second

	// A tool whose runner has died can still ask for the lock. It does so
	// right after it starts, so a lock that is younger than this is another's.
	orphanWindow = Heartbeat + time.Minute

	// forkTime is how long a run lock can seem held after its runner has given it up:
	// any child of that runner has a copy between fork and exec.
	forkTime = 250 * time.Millisecond

	// silenceLimit is how long a run counts as live by its heartbeat alone. It
	// allows for clocks that differ by minutes.
	silenceLimit = 30 * time.Minute
)

// An Outcome is how a run that may have left its lock ended.
type Outcome string

const (
	// Unrecorded means that the run goes on, or that its runner died.
	Unrecorded Outcome = ""
	// Interrupted means that it was stopped or crashed.
	Interrupted Outcome = "interrupted"
	// Complete means that it ended by itself, with all that it changed saved.
	Complete Outcome = "complete"
	// Escaped means that a descendant is known to have outlived it.
	Escaped Outcome = "escaped"
)

// A Run is one start of the tool that may hold the state's lock.
type Run struct {
	ID      string   `json:"id"`
	Who     []string `json:"who"`               // what the tool may call itself
	Command string   `json:"command,omitempty"` // the subcommand, if it is a known one
	NoLock  bool     `json:"no_lock,omitempty"` // it has -lock=false
	Place   string   `json:"place,omitempty"`   // see backend.Backend
	Dir     string   `json:"dir,omitempty"`     // until it has been searched for errored.tfstate

	// LockNumber names its run lock, a file that is held for as long as the run lives.
	LockNumber int `json:"slot"` // the name that earlier releases read
	// Inherited means that the tool's whole tree holds it, not only the runner.
	Inherited bool `json:"inherited"`

	Started time.Time `json:"started"`
	Seen    time.Time `json:"seen"` // when its runner last wrote
	// Ended is set once the run lock was found free. The run asked for no lock later.
	Ended   time.Time `json:"ended,omitzero"`
	Outcome Outcome   `json:"outcome,omitempty"`

	// Unconfirmed means that its host may only have lost the run lock, and not ended the
	// run. [Ledger.Sweep] sets it.
	Unconfirmed bool `json:"-"`

	// Doubt says why nothing proves another runner's run dead, though it shows no life. It is "" for our own.
	Doubt string `json:"-"`
	// Facts are nil for a run of an earlier release.
	Facts *Facts `json:"-"`
}

// Live reports whether the run still held its run lock when that was last tried.
func (r Run) Live() bool { return r.Ended.IsZero() }

// Over reports whether the tool can no longer ask for the lock, even if a daemon
// that it started keeps the run [Run.Live].
func (r Run) Over() bool { return !r.Live() || r.Outcome == Complete || r.Outcome == Interrupted }

// MayBeAt reports whether the run may have used the state with that Place.
func (r Run) MayBeAt(place string) bool { return r.Place == place || r.Place == "" || place == "" }

// PresumeEnd is for another runner's run that has fallen silent.
func (r *Run) PresumeEnd() { r.end(orphanWindow) }

// end takes the time that has passed since Seen.
func (r *Run) end(silence time.Duration) {
	r.Ended = r.Seen
	if r.Outcome == Unrecorded {
		r.Ended = r.Seen.Add(min(max(silence, 0), orphanWindow))
	}
}

func (r Run) isOfThisHost() bool {
	host, _ := os.Hostname() // hosts without a name pass for one
	return len(r.Who) > 0 && strings.HasSuffix(r.Who[0], "@"+host)
}

// mayLeaveState reports a command that writes errored.tfstate if it cannot save. A wrapper may.
func (r Run) mayLeaveState() bool {
	return r.Command == "apply" || r.Command == "destroy" || r.Command == ""
}

func (r Run) wellFormed() bool {
	return r.ID != "" && filepath.Base(r.ID) == r.ID && r.LockNumber >= 0 && !r.Started.IsZero() && !r.Seen.IsZero()
}
