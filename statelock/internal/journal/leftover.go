package journal

import (
	"context"
	"os"
	"path/filepath"
	"slices"

	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/statelock/internal/backend"
	"github.com/procsafe/procsafe/statelock/internal/statefile"
)

// A Leftover is what an [Unsaved] and an [Apply] have in common. Each is work that its state lacks, and
// each follows that state when it moves to another backend.
type Leftover struct {
	ID    string
	State *State
	// Origin is nil for an unsaved state that an earlier release has kept.
	Origin *Origin

	marks func() []string // of the objects that its run made; none if they cannot be read
}

// Leftovers returns those of all keys whose origin is known. It passes over what cannot be read, which
// [State.AllUnsaved] and [Journal.KilledApplies] report.
func (s *State) Leftovers() (all []Leftover) {
	pending, _ := s.AllUnsaved()
	for _, unsaved := range pending {
		if unsaved.Origin != nil {
			all = append(all, unsaved.Leftover)
		}
	}
	killed, _ := s.journal.KilledApplies()
	for _, apply := range killed {
		all = append(all, apply.Leftover)
	}
	return all
}

// BelongsTo reports whether a state is a copy of the one that the run worked on. A migration can give the
// copy a new lineage, and then only an object shows it: one that the run began with, or one that it made.
func (l Leftover) BelongsTo(state statefile.State) bool {
	if base := l.Origin.Base; base != nil && state.Lineage != "" && state.Lineage == base.Lineage {
		return true
	}
	theirs := state.Marks()
	return slices.ContainsFunc(slices.Concat(l.Origin.Sample, l.marks()), func(mark string) bool {
		_, found := slices.BinarySearch(theirs, mark)
		return found
	})
}

// A move is a file of the directory "moved". It says that the state of a leftover has gone to another
// place since, where its lineage may be new.
type move struct {
	Version int              `json:"version"`
	To      []backend.Target `json:"to"`
	Leaving string           `json:"leaving,omitempty"`
}

func (l Leftover) movePath() string { return filepath.Join(l.State.journal.dir, "moved", l.ID+".json") }

// NoteMove adds a place to [Origin.MovedTo]. A failure is only logged, since the state has moved anyway.
func (l Leftover) NoteMove(ctx context.Context, to backend.Target) {
	l.Origin.MovedTo = append([]backend.Target{to}, l.Origin.MovedTo...)
	if err := disk.WriteRecord(l.movePath(), move{Version: Version, To: l.Origin.MovedTo}); err != nil {
		l.State.logger.WarnContext(ctx, "could not journal that a state has moved", "id", l.ID, "error", err)
	}
}

// NoteLeaving sets [Origin.Leaving] for those who read it later. A failure is only logged.
func (l Leftover) NoteLeaving(ctx context.Context, dataDir string) {
	stored, _, err := disk.ReadRecord[move](l.movePath(), Version)
	if err == nil && stored.Leaving != dataDir {
		err = disk.WriteRecord(l.movePath(), move{Version, stored.To, dataDir})
	}
	if err != nil {
		l.State.logger.WarnContext(ctx, "could not journal that a state may move", "id", l.ID, "error", err)
	}
}

func (l Leftover) readMove() error {
	record, _, err := disk.ReadRecord[move](l.movePath(), Version)
	l.Origin.MovedTo, l.Origin.Leaving = record.To, record.Leaving
	return err
}

func (l Leftover) forgetMove() { _ = os.Remove(l.movePath()) } // alone it means nothing

// An Origin says which state a run worked on, and from where it started.
type Origin struct {
	Target backend.Target `json:"target"`
	Tool   string         `json:"tool,omitempty"` // its path, if that is known

	// Base is what the backend had before an apply, or nil if that is not known. If it is
	// out of date it is too old, never too new.
	Base *statefile.Revision `json:"base,omitempty"`
	// Sample stands for some objects of that state, by which a copy of it is known.
	Sample []string `json:"sample,omitempty"`

	// MovedTo is where the state has gone since, the last place first.
	MovedTo []backend.Target `json:"-"`
	// Leaving is the data directory of an init that may have copied the state, if nobody has looked since.
	Leaving string `json:"-"`
}

// StartFrom records what the backend has.
func (o *Origin) StartFrom(base *statefile.State) {
	const sampleSize = 64
	marks := base.Marks()
	o.Base, o.Target.Lineage, o.Sample = &base.Revision, base.Lineage, marks[:min(len(marks), sampleSize)]
}

// IsSampledIn reports whether a state has any of the objects that the run began with.
func (o *Origin) IsSampledIn(state *statefile.State) bool {
	return slices.ContainsFunc(state.Marks(), func(mark string) bool { return slices.Contains(o.Sample, mark) })
}

// HasMovedTo reports whether the state has gone to target since the run.
func (o *Origin) HasMovedTo(target backend.Target) bool {
	return o != nil && slices.ContainsFunc(o.MovedTo, func(to backend.Target) bool { return backend.SurelySame(to, target) })
}

// IsAt reports whether target is the last of its [Origin.Places].
func (o *Origin) IsAt(target backend.Target) bool { return backend.SurelySame(o.Places()[0], target) }

// WasAt reports whether target is one of its [Origin.Places].
func (o *Origin) WasAt(target backend.Target) bool {
	return backend.SurelySame(o.Target, target) || o.HasMovedTo(target)
}

// Places returns where the state has been, the last place first.
func (o *Origin) Places() []backend.Target { return append(slices.Clip(o.MovedTo), o.Target) }
