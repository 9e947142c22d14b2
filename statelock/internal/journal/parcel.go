package journal

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/lockfile"
	"github.com/procsafe/procsafe/statelock/internal/backend"
)

// This file lets a leftover travel to another runner's journal, where it gets the same ID and the same checks.

// A Parcel is a leftover with all that another journal needs.
type Parcel struct {
	Version int    `json:"version"`
	ID      string `json:"id"`
	State   string `json:"state"` // the name of its directory
	Key     string `json:"key"`

	// Origin and Sure are those of an unsaved state. A killed apply has its own in Body.
	Origin  *Origin          `json:"origin,omitempty"`
	Sure    bool             `json:"sure,omitempty"`
	MovedTo []backend.Target `json:"moved_to,omitempty"`

	// Body is the errored.tfstate, which is empty if the tool could only print it, or the record of the apply.
	Body []byte `json:"-"`
}

func (l Leftover) parcel() Parcel {
	p := Parcel{Version: Version, ID: l.ID, State: l.State.Name(), Key: cut(l.State.Key())}
	if l.Origin != nil {
		p.MovedTo = l.Origin.MovedTo
	}
	return p
}

// Name returns that of the state's directory, which is a digest of its key.
func (s *State) Name() string { return filepath.Base(s.dir) }

// Pack returns the unsaved state as a parcel.
func (u Unsaved) Pack() (p Parcel, err error) {
	p = u.parcel()
	if p.Origin, p.Sure = u.Origin, u.Sure; u.Path != "" {
		p.Body, err = u.Read()
	}
	return p, err
}

// Pack returns the killed apply as a parcel.
func (a Apply) Pack() (p Parcel, err error) {
	p = a.parcel()
	p.Body, err = a.State.journal.ApplyRecord(a.ID)
	return p, err
}

// ApplyID returns the ID that a run has as a killed apply.
func ApplyID(runID string) string { return digestOf([]byte(runID))[:12] }

// ApplyRecord returns the whole lines that an apply has recorded so far, or nothing.
func (j *Journal) ApplyRecord(id string) ([]byte, error) {
	data, err := disk.ReadFile(j.applyPath(id))
	return data[:bytes.LastIndexByte(data, '\n')+1], err
}

// Names from another machine become paths.
var (
	stateName  = regexp.MustCompile(`^[0-9a-f]{32}$`)
	leftoverID = regexp.MustCompile(`^[0-9a-f]{12}$`)
)

// receive returns the parcel's leftover, with its state on record and its moves in place.
func (j *Journal) receive(ctx context.Context, p Parcel, origin *Origin) (Leftover, error) {
	if !stateName.MatchString(p.State) || !leftoverID.MatchString(p.ID) {
		return Leftover{}, errors.New("its ID or its state is not valid")
	}
	left := Leftover{ID: p.ID, State: j.stateIn(p.State, p.Key), Origin: origin}
	err := left.State.WithLedger(ctx, func(ledger *Ledger) error {
		if ledger.Introduce(); origin != nil {
			origin.Tool = ToolName(origin.Tool)
			ledger.See(func(seen *Sightings) { seen.Name = origin.Target.Name })
		}
		return nil
	})
	if err == nil && len(p.MovedTo) > 0 {
		err = disk.WriteRecord(left.movePath(), move{Version: Version, To: p.MovedTo})
	}
	return left, err
}

// ToolName returns the last part of a path, which keeps another machine from choosing which program runs here.
func ToolName(path string) string { return path[strings.LastIndexAny(path, `/\`)+1:] }

// UnpackUnsaved keeps another runner's unsaved state.
func (j *Journal) UnpackUnsaved(ctx context.Context, p Parcel) error {
	left, err := j.receive(ctx, p, p.Origin)
	if err != nil {
		return err
	}
	path := left.State.unsavedPath(lostDigest)
	if idOf(path) != p.ID {
		path = left.State.unsavedPath(digestOf(p.Body))
	}
	if idOf(path) != p.ID {
		return errors.New("its content has changed")
	}
	if p.Origin != nil {
		err = disk.WriteRecord(j.originPath(p.ID), originRecord{Version, p.State, *p.Origin, p.Sure})
	}
	if err != nil {
		return err
	}
	return disk.WriteFile(path, p.Body)
}

// UnpackApply keeps the record of another runner's killed apply.
func (j *Journal) UnpackApply(ctx context.Context, p Parcel) error {
	first, events, _ := bytes.Cut(p.Body, []byte("\n"))
	header, found, err := disk.Decode[applyHeader]("the record of apply "+p.ID, first, Version)
	if err == nil && !found {
		err = errors.New("its first line is damaged")
	}
	if err == nil {
		_, err = j.receive(ctx, p, &header.Origin)
	}
	if err != nil {
		return err
	}
	first, _ = json.Marshal(header) // it came from JSON
	return disk.WriteFile(j.applyPath(p.ID), fmt.Appendf(nil, "%s\n%s", first, events))
}

// A Shipment is a file of the directory "shared". It says that the store has had a leftover, so that its absence
// there means something.
type Shipment struct {
	Version int    `json:"version"`
	Name    string `json:"name"` // in the store
	// Resolved means that it was dealt with here, and that the store has yet to hear of that.
	Resolved bool `json:"resolved,omitempty"`
}

func (j *Journal) shipmentPath(id string) string { return filepath.Join(j.dir, "shared", id+".json") }

// Shipments returns them by the leftover's ID.
func (j *Journal) Shipments() (map[string]Shipment, error) {
	names, err := disk.List(filepath.Join(j.dir, "shared"))
	all := map[string]Shipment{}
	for _, name := range names {
		if id, isRecord := strings.CutSuffix(name, ".json"); isRecord {
			shipment, found, readErr := disk.ReadRecord[Shipment](j.shipmentPath(id), Version)
			if err = errors.Join(err, readErr); found {
				all[id] = shipment
			}
		}
	}
	return all, err
}

// NoteShipment records that the store has the leftover under that name.
func (j *Journal) NoteShipment(id, name string) error {
	return disk.WriteRecord(j.shipmentPath(id), Shipment{Version: Version, Name: name})
}

// ForgetShipment is for a leftover that is neither here nor in the store.
func (j *Journal) ForgetShipment(id string) error { return disk.Remove(j.shipmentPath(id)) }

// noteResolved comes before the leftover goes. One that has vanished in any other way stays in the store.
func (j *Journal) noteResolved(id string) error {
	shipment, found, err := disk.ReadRecord[Shipment](j.shipmentPath(id), Version)
	if shipment.Resolved = true; !found {
		return err
	}
	return disk.WriteRecord(j.shipmentPath(id), shipment)
}

// Shipping calls fn while no other process of this journal moves leftovers to or from the store. It waits
// for another only so long, since that one may be waiting for the store.
func (j *Journal) Shipping(ctx context.Context, patience time.Duration, fn func() error) error {
	waiting, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	lock, err := lockfile.Acquire(waiting, filepath.Join(j.dir, "shipping.lock"), lockfile.Options{})
	if err != nil {
		return err
	}
	return errors.Join(fn(), lock.Release())
}

// HasApply reports whether this journal has the apply's record, be it killed or running.
func (j *Journal) HasApply(id string) bool {
	return disk.Exists(j.applyPath(id))
}
