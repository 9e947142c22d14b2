package statelock

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/procsafe/procsafe/statelock/internal/backend"
	"github.com/procsafe/procsafe/statelock/internal/journal"
	"github.com/procsafe/procsafe/statelock/internal/shared"
)

// This file is when a call turns to the Store for leftovers. silence.go is what the Store proves about a lock.

// A sharing is one call's use of the Store. Nil stands for no Store.
type sharing struct {
	*shared.Session
	opts         Options
	settledUnder string // the ID of a lock: see [recovery.hasSettledState]
	quietUnder   string // the ID of a lock whose holder has been found ended or quiet
	warned       sync.Once
	hangs        atomic.Bool // the last look has failed, so requests that can be done without are not made
}

func (g *Guard) newSharing() *sharing {
	if g.opts.Store == nil {
		return nil
	}
	return &sharing{Session: shared.Open(g.opts.Store, g.journal), opts: g.opts}
}

func storeError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("statelock: using the store: %w", err)
}

// tolerate lets a command go on without the store, and says so once.
func (s *sharing) tolerate(ctx context.Context, err error) {
	if err != nil && ctx.Err() == nil {
		s.warned.Do(func() {
			s.opts.Logger.WarnContext(ctx, "the store has failed: other runners may not learn of this run, "+
				"nor this run of what they left unsaved, and no lock is released", "error", err)
		})
	}
}

// bring copies to the journal what has been left for the scope's states.
func (s *sharing) bring(ctx context.Context, scope shared.Scope) error {
	if s == nil {
		return nil
	}
	if err := s.look(ctx); err != nil {
		return err
	}
	return s.Exchange(ctx, scope)
}

func (s *sharing) look(ctx context.Context) error {
	err := s.Look(ctx)
	if ctx.Err() == nil {
		s.hangs.Store(err != nil)
	}
	return err
}

// send is worth a wait even if the caller has given up, since this machine may be about to go. It reports
// whether the store is up to date.
func (s *sharing) send(ctx context.Context, own shared.Scope) bool {
	if s == nil {
		return true
	}
	err := s.Send(context.WithoutCancel(ctx), own)
	if err != nil {
		s.opts.Logger.WarnContext(ctx, "the store lacks what was left unsaved or resolved here: "+
			"keep the journal until a later command on this state has sent that", "error", err)
	}
	return err == nil
}

// bringByID is for a person who names a leftover. If that is an apply which nobody has declared killed, they do.
func (s *sharing) bringByID(ctx context.Context, id string) error {
	if s == nil {
		return nil
	}
	if err := s.Look(ctx); err != nil {
		return storeError(err)
	}
	scope := s.ScopeOfID(id)
	runs, err := s.Runs(ctx, scope)
	if at := slices.IndexFunc(runs, func(run shared.Sighting) bool { return run.ApplyID() == id }); at >= 0 {
		err = s.DeclareKilled(ctx, runs[at])
	}
	return storeError(cmp.Or(s.Exchange(ctx, scope), err))
}

// scope covers the backend that an init leaves, whose leftovers follow a migration.
func (a *attempt) scope() shared.Scope {
	places := a.placesIn(a.target.Workspace)
	if a.migrates() {
		for _, left := range a.call.state.Leftovers() {
			places = append(places, a.placesIn(left.Origin.Target.Workspace)...)
		}
	}
	return shared.ScopeOf(a.call.state.Name(), places...)
}

// placesIn returns the states that the attempt may touch. A migration copies every workspace, so it goes by the given one.
func (a *attempt) placesIn(workspace string) []backend.Target {
	if a.inv.Subcommand != "init" {
		return []backend.Target{a.target}
	}
	from, _ := backend.Recorded(a.inv) // one that cannot be read is the same as none
	if a.migrates() {
		from.Workspace = workspace
	}
	return []backend.Target{a.target, from.Target()}
}

func (a *attempt) migrates() bool { return a.inv.Subcommand == "init" && backend.Migrates(a.inv) }

// hearFromOthers comes before the checks for what would block the attempt.
func (a *attempt) hearFromOthers(ctx context.Context) {
	store := a.call.store
	if store == nil || a.purpose == lockProbe {
		return
	}
	var scope shared.Scope // a migration reads all, since no name in the store tells which workspaces the backend has
	if !a.migrates() {
		scope = a.scope()
	}
	store.tolerate(ctx, store.bring(ctx, scope))
	if store.hangs.Load() || !a.changesResources() && !a.migrates() {
		return
	}
	// An apply with a record may be running, and then holds the lock, or may have been killed.
	runs, err := store.Watch(ctx, scope, a.call.noticeWait(ctx, func(run shared.Sighting) bool {
		return a.mayBeKilledApply(run) && !run.Renewed && !run.SeemsGone()
	}))
	store.tolerate(ctx, cmp.Or(err, a.declareKilled(ctx, runs, shared.Sighting.SeemsGone)))
}

// mayBeKilledApply is false for an apply of this journal, which knows better.
func (a *attempt) mayBeKilledApply(run shared.Sighting) bool {
	id := run.ApplyID()
	if id == "" || a.call.journal.HasApply(id) || a.call.store.IsDeclared(run) {
		return false
	}
	return run.Key == a.call.key || slices.ContainsFunc(a.placesIn(run.Facts.Target.Workspace), func(place backend.Target) bool {
		return backend.MaySame(run.Facts.Target, place)
	})
}

// declareKilled makes leftovers of other runners' applies that are over, and brings them here.
func (a *attempt) declareKilled(ctx context.Context, runs []shared.Sighting, isOver func(shared.Sighting) bool) error {
	scope := a.scope()
	for _, run := range runs {
		if a.mayBeKilledApply(run) && isOver(run) {
			if err := a.call.store.DeclareKilled(ctx, run); err != nil {
				return err
			}
			scope = append(scope, a.call.store.ScopeOfID(run.ApplyID())...)
		}
	}
	return a.call.store.Exchange(ctx, scope)
}

// isOnOurState reports another run that surely asks for the same lock.
func (a *attempt) isOnOurState(run shared.Sighting) bool {
	return run.ID != a.record.ID && a.call.retiredBy(a.target, a.record.Place)(run.Run)
}

// heldTheLock reports another run that got past this state's lock.
func (a *attempt) heldTheLock(run shared.Sighting) bool {
	return a.isOnOurState(run) && !run.Facts.Held.IsZero()
}

// retireOthers is for when the state's lock is known to be ours, or free. No run of the last listing has it then.
func (a *attempt) retireOthers(ctx context.Context) {
	store := a.call.store
	runs, err := store.Runs(ctx, a.scope())
	for _, run := range runs {
		mayRunUnlocked := (run.NoLock || a.backend.HasNoLock()) && run.Live() && time.Since(run.Seen).Abs() < 2*run.Silence
		if a.isOnOurState(run) && !mayRunUnlocked && err == nil {
			err = store.Retire(ctx, run)
		}
	}
	store.tolerate(ctx, err)
}

// announce keeps the attempt's record in the store until [attempt.takeLeave].
func (a *attempt) announce(ctx context.Context) {
	c := a.call
	if c.store == nil || a.purpose == lockProbe {
		return
	}
	announcement := shared.Announcement{
		State: c.state, Run: a.record, Facts: a.signs.facts, Silence: c.opts.Silence,
		Failed: func(err error) { c.store.tolerate(ctx, err) },
	}
	if a.mayBeBound() {
		announcement.Kill = a.bind()
	}
	a.presence = c.store.Announce(ctx, announcement)
	a.signs.onChange = a.presence.Update
}

// takeLeave sends what the attempt has left before its record goes: that is all that shows a failed apply until then.
func (a *attempt) takeLeave(ctx context.Context) {
	store, presence := a.call.store, a.presence
	if presence == nil {
		return
	}
	a.presence = nil
	presence.Stop()
	if !store.send(ctx, a.scope()) && a.changesResources() {
		return
	}
	var err error
	regardless := context.WithoutCancel(ctx)
	if a.remains == nil {
		err = presence.Withdraw(ctx)
	} else {
		err = presence.Leave(regardless, *a.remains)
	}
	if err == nil && !a.end.mayHaveLostResources(a.launch) {
		err = presence.Retract(regardless)
	}
	store.tolerate(regardless, err)
}

// sharedStates adds other runners' runs to what [Guard.States] has found in the journal.
func (s *sharing) sharedStates(ctx context.Context, local *journal.Journal, states []State) ([]State, error) {
	isApply := func(run shared.Sighting) bool {
		return run.ApplyID() != "" && !local.HasApply(run.ApplyID()) && !s.IsDeclared(run)
	}
	// This only labels, so the clocks may be trusted to within Silence.
	isOld := func(run shared.Sighting) bool { return time.Since(run.Seen) > 2*run.Silence }
	runs, err := s.Watch(ctx, nil, func(run shared.Sighting) bool {
		return isApply(run) && !run.Renewed && !run.SeemsGone() && !isOld(run)
	})
	for _, run := range runs {
		at := slices.IndexFunc(states, func(state State) bool { return state.Key == run.Key })
		if at < 0 {
			at, states = len(states), append(states, State{Key: run.Key, Name: run.Facts.Target.Name, LastUsed: run.Seen})
		}
		state, info := &states[at], describeRun(run.Run)
		isOurs := func(known RunInfo) bool { return known.Started.Equal(run.Started) }
		mayRun := run.Live() && !run.SeemsGone() && !isOld(run) && !s.IsDeclared(run)
		switch {
		case slices.ContainsFunc(state.Running, isOurs) || state.LastRun != nil && isOurs(*state.LastRun):
		case run.ShowsLife() || mayRun:
			state.Running = append(state.Running, info)
		default:
			if info.Ended = run.Seen; state.LastRun == nil || info.Ended.After(state.LastRun.Ended) {
				state.LastRun = &info
			}
			if resolved, _ := s.WasResolved(ctx, run); isApply(run) && !resolved { // if it cannot be told, it is listed
				origin := run.Facts.Origin
				origin.Tool = journal.ToolName(origin.Tool)
				left := journal.Leftover{ID: run.ApplyID(), Origin: &origin}
				state.Killed = append(state.Killed, describeApply(journal.Apply{Leftover: left, Started: run.Started}))
			}
		}
	}
	return states, err
}
