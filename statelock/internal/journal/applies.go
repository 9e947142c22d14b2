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
	"github.com/procsafe/procsafe/statelock/internal/tooltext"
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
	Leftover
	Started time.Time
	Imports []string // digests of the import blocks that it had
}

func (j *Journal) appliesDir() string { return filepath.Join(j.dir, "applies") }

func (j *Journal) applyPath(id string) string { return filepath.Join(j.appliesDir(), id+applySuffix) }

// applyLock is held by the runner alone. The run lock would not do: an orphaned provider can keep that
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
		apply := Apply{Started: header.Started, Imports: header.Imports}
		apply.Leftover = Leftover{id, j.stateIn(filepath.Base(header.State), header.Key), &header.Origin, nil}
		apply.marks = apply.createdMarks
		if err = errors.Join(err, readErr, decodeErr, apply.readMove()); found {
			killed = append(killed, apply)
		}
	}
	slices.SortFunc(killed, func(a, b Apply) int { return a.Started.Compare(b.Started) })
	return killed, err
}

// isBeingWritten is false in a case of doubt, so that the record is looked at.
func (j *Journal) isBeingWritten(id string) bool {
	deadline := time.Now().Add(time.Millisecond) // another may be asking too
	answer, _ := awaitLock(context.Background(), j.applyLock(id), deadline)
	return answer == alive.Left
}

// Events leaves out a line that the kill has torn.
func (a Apply) Events() (events []tooltext.Event, err error) {
	data, err := disk.ReadFile(a.State.journal.applyPath(a.ID))
	for line := range bytes.Lines(data) {
		var event tooltext.Event
		if json.Unmarshal(line, &event) == nil && tooltext.IsAddress(event.Address) {
			events = append(events, event)
		}
	}
	return events, err
}

func (a Apply) createdMarks() []string {
	events, _ := a.Events() // the next check reports it
	return tooltext.Marks(events)
}

// Forget deletes the record.
func (a Apply) Forget(ctx context.Context) error {
	j := a.State.journal
	if err := j.noteResolved(a.ID); err != nil {
		return err
	}
	_ = lockfile.Remove(context.WithoutCancel(ctx), j.applyLock(a.ID)) // without the record it means nothing
	defer a.forgetMove()
	return disk.Remove(j.applyPath(a.ID))
}
