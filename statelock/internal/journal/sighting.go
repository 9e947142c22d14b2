package journal

import (
	"path/filepath"
	"reflect"

	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/statelock/internal/backend"
	"github.com/procsafe/procsafe/statelock/internal/lockerr"
)

// Sightings are the file seen.json: what runs have last seen of a state.
type Sightings struct {
	Version int    `json:"version"`
	Name    string `json:"name"` // for people

	// Lock is the last one that was kept, and Target is where it was met. A release of that ID
	// goes there.
	Lock   lockerr.Info   `json:"lock,omitzero"`
	Target backend.Target `json:"target,omitzero"`
}

func (s *State) sightingsPath() string { return filepath.Join(s.dir, "seen.json") }

// Sightings are zero if there are none.
func (s *State) Sightings() (Sightings, error) {
	seen, _, err := disk.ReadRecord[Sightings](s.sightingsPath(), Version)
	return seen, err
}

// See changes the sightings. If that fails they are out of date, and a release of a lock that
// they lack needs the right directory.
func (l *Ledger) See(change func(*Sightings)) {
	before, err := l.state.Sightings()
	after := before
	after.Version = Version
	if change(&after); err == nil && !reflect.DeepEqual(before, after) {
		_ = disk.WriteHint(l.state.sightingsPath(), after)
	}
}
