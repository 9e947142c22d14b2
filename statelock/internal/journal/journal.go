// Package journal stores what a Guard remembers. Nothing else in statelock knows where or how.
//
// Runs are evidence about a state lock (ledger.go, run.go, facts.go). That rests on file locks which their
// processes inherit, and so on a volume that they share.
//
// A [Leftover] is what a failed run leaves for a person: an unsaved state (unsaved.go, rescue.go) or a
// killed apply (applies.go, recorder.go). Each is a few records under an ID, which are listed, read whole,
// replaced and deleted. The audit log (audit.go) only grows, and no decision rests on a status (status.go).
package journal

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/procsafe/procsafe/internal/disk"
)

// Version is that of every file in the directory.
const Version = 1

// A Journal is a directory that any number of processes share.
type Journal struct {
	dir    string
	logger *slog.Logger
}

// Open creates dir if need be. It refuses one of a newer version.
func Open(dir string, logger *slog.Logger) (*Journal, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	j := &Journal{dir: dir, logger: logger}
	_, err = j.prepare()
	return j, err
}

type formatMarker struct {
	Format  string `json:"format"`
	Version int    `json:"version"`
}

// prepare checks the format marker, and reports whether it had to write one.
func (j *Journal) prepare() (created bool, err error) {
	path := filepath.Join(j.dir, "format.json")
	if _, found, err := disk.ReadRecord[formatMarker](path, Version); found || err != nil {
		return false, err
	}
	return true, disk.WriteRecord(path, formatMarker{"procsafe statelock journal", Version})
}

// A State is the part of a journal about one Terraform state.
type State struct {
	journal *Journal
	key     string
	dir     string
	logger  *slog.Logger
}

// State returns the part for a key, which is any text, and creates it if need be.
func (j *Journal) State(ctx context.Context, key string) (*State, error) {
	created, err := j.prepare()
	if err != nil {
		return nil, err
	}
	if created {
		j.logger.WarnContext(ctx, "the journal was lost; starting a new one", "dir", j.dir)
	}
	state := j.stateIn(fmt.Sprintf("%.16x", sha256.Sum256([]byte(key))), key)
	return state, disk.MkdirPrivate(state.dir)
}

func (j *Journal) stateIn(dirName, key string) *State {
	return &State{journal: j, key: key, dir: filepath.Join(j.statesDir(), dirName), logger: j.logger}
}

// Key returns the state's key. One that was read from the journal is cut at 1,024 bytes, and is ""
// if only the first release has used the state and no run is on record.
func (s *State) Key() string {
	if s.key != "" {
		return s.key
	}
	status, _ := s.Status() // the key only labels
	stored, _ := s.read()
	return cmp.Or(status.State, stored.State)
}

// Is reports whether both are the part for one key.
func (s *State) Is(other *State) bool { return s.dir == other.dir }

func (j *Journal) statesDir() string { return filepath.Join(j.dir, "states") }

// States returns every state, without its key. It changes nothing.
func (j *Journal) States() (states []*State, err error) {
	entries, err := disk.ReadDir(j.statesDir())
	for _, entry := range entries {
		if entry.IsDir() {
			states = append(states, j.stateIn(entry.Name(), ""))
		}
	}
	return states, err
}

// Scratch makes a directory for this user alone. The caller removes it; if it is killed first, a
// later sweep does.
func (s *State) Scratch() (string, error) {
	path := disk.TempPath(s.dir)
	return path, os.Mkdir(path, disk.DirMode)
}

func (s *State) path(name string) string { return filepath.Join(s.dir, name) }

// readLog returns the records of a file that has one a line, without those that a crash has torn.
func readLog[T any](path string) (records []T, err error) {
	data, err := disk.ReadFile(path)
	for line := range bytes.Lines(data) {
		record, found, err := disk.Decode[T](path, line, Version)
		if err != nil {
			return records, err
		} else if found {
			records = append(records, record)
		}
	}
	return records, err
}
