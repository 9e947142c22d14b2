package journal

import (
	"cmp"
	"errors"
	"os"
	"reflect"
	"time"

	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/statelock/internal/backend"
	"github.com/procsafe/procsafe/statelock/internal/tooltext"
)

const statusName, sightingsName = "status.json", "seen.json"

// A Status is the file status.json. It is for people, and no decision rests on it.
type Status struct {
	Version int      `json:"version"`
	State   string   `json:"state"`
	LastRun *LastRun `json:"last_run,omitempty"`
	Refused *Refusal `json:"refused,omitempty"`
}

// A LastRun is the start of the tool that ended last.
type LastRun struct {
	Tool     string    `json:"tool"`
	Command  string    `json:"command"`
	Dir      string    `json:"dir"`
	Who      string    `json:"who"`
	Started  time.Time `json:"started"`
	Ended    time.Time `json:"ended"`
	ExitCode int       `json:"exit_code"`
}

// A Refusal is a lock that was kept.
type Refusal struct {
	Time       time.Time     `json:"time"`
	Lock       tooltext.Info `json:"lock"`
	Tool       string        `json:"tool"`
	Reason     string        `json:"reason"`
	Dir        string        `json:"dir"`
	DataDir    string        `json:"data_dir"`
	Workspace  string        `json:"workspace"`
	Backend    string        `json:"backend"`
	Holder     string        `json:"holder"`
	Racy       bool          `json:"racy"`
	Releasable bool          `json:"releasable"`
}

// Status returns the zero Status for a file that is missing or torn.
func (s *State) Status() (Status, error) {
	status, _, err := disk.ReadRecord[Status](s.path(statusName), Version)
	return status, err
}

// Note changes the status. If that fails, the status is out of date.
func (l *Ledger) Note(change func(*Status)) {
	status, err := l.state.Status()
	if err != nil {
		return
	}
	status.Version, status.State = Version, cut(l.state.Key())
	change(&status)
	_ = disk.WriteHint(l.state.path(statusName), status)
}

// Introduce writes a status with the state's key, if there is none.
func (l *Ledger) Introduce() {
	if _, err := os.Lstat(l.state.path(statusName)); disk.IsAbsent(err) {
		l.Note(func(*Status) {})
	}
}

// A Summary is all that the journal has about a state.
type Summary struct {
	Status
	Seen     Sightings
	LastUsed time.Time
	Running  []Run
	Killed   []Run // whose end nobody recorded
	Unsaved  []Unsaved
}

// Summarise changes nothing, and waits for nobody.
func (s *State) Summarise() (Summary, error) {
	status, statusErr := s.Status()
	stored, readErr := s.read()
	unsaved, unsavedErr := s.Unsaved()
	seen, _ := s.Sightings() // the key serves as a name too
	summary := Summary{Status: status, Seen: seen, Unsaved: unsaved}
	summary.State = cmp.Or(summary.State, stored.State)
	for _, name := range []string{ledgerName, statusName} {
		if modified := disk.Modified(s.path(name)); modified.After(summary.LastUsed) {
			summary.LastUsed = modified
		}
	}
	for _, run := range stored.Runs {
		if !run.Over() && s.isHeld(run) {
			summary.Running = append(summary.Running, run)
		} else if run.Outcome == Unrecorded {
			summary.Killed = append(summary.Killed, run)
		}
	}
	return summary, errors.Join(statusErr, readErr, unsavedErr)
}

// Sightings are the file seen.json: what runs have last seen of a state.
type Sightings struct {
	Version int    `json:"version"`
	Name    string `json:"name"` // for people

	// Lock is the last one that was kept, and Target is where it was met. A release of that ID
	// goes there.
	Lock   tooltext.Info  `json:"lock,omitzero"`
	Target backend.Target `json:"target,omitzero"`
}

// Sightings are zero if there are none.
func (s *State) Sightings() (Sightings, error) {
	seen, _, err := disk.ReadRecord[Sightings](s.path(sightingsName), Version)
	return seen, err
}

// See changes the sightings. If that fails they are out of date, and a release of a lock that
// they lack needs the right directory.
func (l *Ledger) See(change func(*Sightings)) {
	before, err := l.state.Sightings()
	after := before
	after.Version = Version
	if change(&after); err == nil && !reflect.DeepEqual(before, after) {
		_ = disk.WriteHint(l.state.path(sightingsName), after)
	}
}

// ForgetRefusal is for a lock that is known to be gone.
func (l *Ledger) ForgetRefusal(id string) {
	l.Note(func(status *Status) {
		if status.Refused != nil && status.Refused.Lock.ID == id {
			status.Refused = nil
		}
	})
}
