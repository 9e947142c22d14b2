package journal

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/procsafe/procsafe/internal/alive"
	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/lockfile"
	"github.com/procsafe/procsafe/statelock/internal/applylog"
)

const applySuffix = ".jsonl"

// An applyHeader is the first line of a file in the directory "applies". The others are events. The
// files are not with their states, which an earlier release may prune.
type applyHeader struct {
	Version int       `json:"version"`
	State   string    `json:"state"` // the name of its directory
	Key     string    `json:"key"`
	Started time.Time `json:"started"`
	Imports []string  `json:"imports,omitempty"`
	Origin
}

// An Apply is one that was killed: its record is still there, and its runner writes no more.
type Apply struct {
	ID      string
	State   *State
	Started time.Time
	Origin  Origin
	Imports []string // digests of the import blocks that it had
}

func (j *Journal) appliesDir() string { return filepath.Join(j.dir, "applies") }

func (j *Journal) applyPath(id string) string { return filepath.Join(j.appliesDir(), id+applySuffix) }

// applyLock is held by the runner alone. The run's slot would not do: an orphaned provider can keep that
// for ever.
func (j *Journal) applyLock(id string) string { return filepath.Join(j.appliesDir(), id+".lock") }

// KilledApplies returns those of all states, oldest first.
func (j *Journal) KilledApplies() (killed []Apply, err error) {
	entries, err := disk.ReadDir(j.appliesDir())
	for _, entry := range entries {
		id, isRecord := strings.CutSuffix(entry.Name(), applySuffix)
		if !isRecord || j.isBeingWritten(id) {
			continue
		}
		data, readErr := disk.ReadFile(j.applyPath(id))
		first, _, _ := bytes.Cut(data, []byte("\n"))
		header, found, decodeErr := disk.Decode[applyHeader](j.applyPath(id), first, Version)
		if err = errors.Join(err, readErr, decodeErr, j.readMove(id, &header.Origin)); found {
			killed = append(killed, Apply{id, j.stateIn(filepath.Base(header.State), header.Key), header.Started, header.Origin, header.Imports})
		}
	}
	slices.SortFunc(killed, func(a, b Apply) int { return a.Started.Compare(b.Started) })
	return killed, err
}

func (j *Journal) isBeingWritten(id string) bool {
	ctx, cancel := context.WithTimeout(context.Background(), time.Millisecond) // another may be asking too
	defer cancel()
	if answer, _ := alive.Await(ctx, j.applyLock(id)); answer != alive.Unknown {
		return answer == alive.Left
	}
	status, _ := lockfile.Inspect(j.applyLock(id)) // a record in doubt is looked at
	return status.Held
}

// Events leaves out a line that the kill has torn.
func (a Apply) Events() (events []applylog.Event, err error) {
	data, err := disk.ReadFile(a.State.journal.applyPath(a.ID))
	for line := range bytes.Lines(data) {
		var event applylog.Event
		if json.Unmarshal(line, &event) == nil && applylog.IsAddress(event.Address) {
			events = append(events, event)
		}
	}
	return events, err
}

// Forget deletes the record.
func (a Apply) Forget(ctx context.Context) error {
	j := a.State.journal
	_ = lockfile.Remove(context.WithoutCancel(ctx), j.applyLock(a.ID)) // without the record it means nothing
	defer j.forgetMove(a.ID)
	return disk.Remove(j.applyPath(a.ID))
}
