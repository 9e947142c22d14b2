package shared

import (
	"context"
	"slices"
	"time"

	"github.com/procsafe/procsafe/statelock/internal/journal"
	"github.com/procsafe/procsafe/statelock/internal/pace"
)

// A Sighting is another run's record, and how long this process has seen it stay the same.
type Sighting struct {
	journal.Run
	Key string
	// Bound means that it is a plan which has promised to be dead before it has been silent for Silence.
	Bound   bool
	Silence time.Duration
	// Renewed means that it has been seen to change. Quiet is how long it has since been seen not to.
	Renewed bool
	Quiet   time.Duration

	name   name
	record runRecord
	events []byte
}

// ApplyID returns the ID that it has as a killed apply, or "" if it has recorded nothing.
func (s Sighting) ApplyID() string {
	if len(s.events) == 0 {
		return ""
	}
	return s.name.id
}

// IsSilent reports that it has renewed nothing for its Silence.
func (s Sighting) IsSilent() bool { return s.Quiet >= s.Silence }

// SeemsGone reports that it has missed three renewals. That is no proof of anything.
func (s Sighting) SeemsGone() bool { return s.Quiet >= 3*s.Silence/renewals }

// ShowsLife reports that it renews its record.
func (s Sighting) ShowsLife() bool { return s.Live() && s.Renewed && !s.SeemsGone() }

type firstSeeing struct {
	renewal int
	at      time.Time // after the read that first gave it
	renewed bool
}

// Runs reads the records of the last listing.
func (s *Session) Runs(ctx context.Context, scope Scope) ([]Sighting, error) {
	names := s.named(func(n name) bool { return n.kind == runKind && scope.covers(n) })
	runs := make([]Sighting, len(names))
	err := inParallel(len(names), func(i int) error {
		asked := time.Now()
		data, found, err := s.get(ctx, shortPatience, names[i].String())
		if !found {
			return err
		}
		record, events, err := decode[runRecord](names[i].String(), data)
		if err == nil {
			runs[i] = s.sight(names[i], record, events, asked)
		}
		return err
	})
	runs = slices.DeleteFunc(runs, func(run Sighting) bool { return run.ID == "" })
	if err == nil && len(runs) < len(names) { // one has ended since the listing, which lacks what it has left
		err = s.Look(ctx)
	}
	return runs, err
}

// sight counts a silence from the end of the first read to the start of the last, so that a slow store
// never adds to it.
func (s *Session) sight(n name, record runRecord, events []byte, asked time.Time) Sighting {
	s.mu.Lock()
	defer s.mu.Unlock()
	first, isKnown := s.first[n.id]
	if !isKnown || first.renewal != record.Renewal {
		first = firstSeeing{record.Renewal, time.Now(), isKnown}
		s.first[n.id] = first
	}
	run := Sighting{
		Run: record.Run, Key: record.Key, Bound: record.Bound && record.Silence > 0, Silence: record.Silence,
		Renewed: first.renewed, Quiet: max(0, asked.Sub(first.at)), name: n, record: record, events: events,
	}
	run.Facts = &record.Facts
	return run
}

// Watch reads the records of the last listing, and looks again for as long as any is undecided.
func (s *Session) Watch(ctx context.Context, scope Scope, isUndecided func(Sighting) bool) ([]Sighting, error) {
	for {
		runs, err := s.Runs(ctx, scope)
		at := slices.IndexFunc(runs, isUndecided)
		if at < 0 { // one damaged record hides no other
			return runs, err
		}
		pace.Sleep(ctx, PollInterval(runs[at].Silence))
		if err := s.Look(ctx); err != nil {
			return nil, err
		}
	}
}

// PollInterval returns how often to look at a run that has that Silence.
func PollInterval(silence time.Duration) time.Duration {
	return min(max(silence/(2*renewals), 10*time.Millisecond), time.Second)
}

// Retire deletes the record of a run that is known not to hold the lock. If it only waits for that, its next
// renewal brings the record back.
func (s *Session) Retire(ctx context.Context, run Sighting) error {
	if err := s.DeclareKilled(ctx, run); err != nil {
		return err
	}
	return s.delete(ctx, run.name.String())
}
