package journal

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/lockfile"
	"github.com/procsafe/procsafe/statelock/internal/lockerr"
)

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
	Time       time.Time    `json:"time"`
	Lock       lockerr.Info `json:"lock"`
	Tool       string       `json:"tool"`
	Reason     string       `json:"reason"`
	Dir        string       `json:"dir"`
	DataDir    string       `json:"data_dir"`
	Workspace  string       `json:"workspace"`
	Backend    string       `json:"backend"`
	Holder     string       `json:"holder"`
	Racy       bool         `json:"racy"`
	Releasable bool         `json:"releasable"`
}

func (s *State) statusPath() string { return filepath.Join(s.dir, "status.json") }

// Status returns the zero Status for a file that is missing or torn.
func (s *State) Status() (Status, error) {
	status, _, err := disk.ReadRecord[Status](s.statusPath(), Version)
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
	_ = disk.WriteHint(l.state.statusPath(), status)
}

// Introduce writes a status with the state's key, if there is none.
func (l *Ledger) Introduce() {
	if _, err := os.Lstat(l.state.statusPath()); disk.IsAbsent(err) {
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
	unsaved, err := s.Unsaved()
	seen, _ := s.Sightings() // the key serves as a name too
	summary := Summary{Status: status, Seen: seen, Unsaved: unsaved, LastUsed: s.lastUsed()}
	summary.State = cmp.Or(summary.State, stored.State)
	for _, run := range stored.Runs {
		slot, inspectErr := lockfile.Inspect(s.slotPath(run.Slot))
		if err = errors.Join(err, inspectErr); run.Live() && slot.Held && !run.Over() {
			summary.Running = append(summary.Running, run)
		} else if run.Outcome == Unrecorded {
			summary.Killed = append(summary.Killed, run)
		}
	}
	return summary, errors.Join(statusErr, readErr, err)
}

func (s *State) lastUsed() (last time.Time) {
	for _, path := range []string{s.ledgerPath(), s.statusPath()} {
		if info, err := os.Lstat(path); err == nil && info.ModTime().After(last) {
			last = info.ModTime()
		}
	}
	return last
}
