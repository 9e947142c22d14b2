package shared

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/procsafe/procsafe/statelock/internal/backend"
	"github.com/procsafe/procsafe/statelock/internal/journal"
	"github.com/procsafe/procsafe/statelock/internal/pace"
)

// This file keeps the journal's leftovers and the store's the same. A leftover leaves either only on the word of
// whoever has resolved it: a [journal.Shipment] here, and a note under audit/resolved there. One that is merely
// missing on one side, as from a bucket that was emptied, is copied again. Only a command on a leftover's own state
// sends anything of it: one on another state may have another team's store.

// A local is a leftover of this journal.
type local struct {
	name   name
	pack   func() (journal.Parcel, error)
	forget func(context.Context) error
}

func nameOf(kind kind, id, state string, places []backend.Target, events []byte) name {
	revision := fmt.Sprintf("%03d-%09d", max(0, len(places)-1), bytes.Count(events, []byte("\n")))
	return name{kind, id, revision, ScopeOf(state, places...)}
}

// resolvedName covers only that revision. An apply that was taken for killed may have gone on, and created more.
func resolvedName(n name) string {
	return resolvedPrefix + n.id + "." + n.revision[strings.IndexByte(n.revision, '-')+1:]
}

func (s *Session) locals() (all []local, err error) {
	pending, unsavedErr := s.journal.TraceableUnsaved()
	for _, u := range pending {
		forget := func(ctx context.Context) error {
			return u.State.WithLedger(ctx, func(ledger *journal.Ledger) error { return ledger.Resolve(u) })
		}
		all = append(all, local{nameOf(unsavedKind, u.ID, u.State.Name(), u.Origin.Places(), nil), u.Pack, forget})
	}
	killed, killedErr := s.journal.KilledApplies()
	for _, apply := range killed {
		events, readErr := s.journal.ApplyRecord(apply.ID)
		n := nameOf(killedKind, apply.ID, apply.State.Name(), apply.Origin.Places(), events)
		all = append(all, local{n, apply.Pack, apply.Forget})
		err = errors.Join(err, readErr)
	}
	return all, errors.Join(err, unsavedErr, killedErr)
}

// Send tells the store what has been left or resolved here in a scope. With nothing to tell, it makes no request. It tries
// again after a failure that came at once, since this journal may be about to be thrown away.
func (s *Session) Send(ctx context.Context, own Scope) error {
	err := s.ship(ctx, own, nil)
	for _, delay := range []time.Duration{50 * time.Millisecond, 500 * time.Millisecond} {
		if err == nil || errors.Is(err, errNoAnswer) || errors.Is(err, context.DeadlineExceeded) {
			break
		}
		pace.Sleep(ctx, delay)
		err = s.ship(ctx, own, nil)
	}
	return err
}

// Exchange is [Session.Send], and also brings the journal up to date with the last listing. The nil scope sends nothing.
func (s *Session) Exchange(ctx context.Context, scope Scope) error { return s.ship(ctx, scope, &scope) }

// ship makes its plan again once it has the lock, which most calls need not take.
func (s *Session) ship(ctx context.Context, own Scope, incoming *Scope) error {
	if steps, err := s.plan(own, incoming); len(steps) == 0 {
		return err
	}
	return s.journal.Shipping(ctx, longPatience, func() error {
		steps, err := s.plan(own, incoming)
		for i := 0; i < len(steps) && !errors.Is(err, errNoAnswer); i++ { // one damaged object hides no other
			err = cmp.Or(steps[i](ctx), err)
		}
		return err
	})
}

// A step is for one leftover.
type step func(context.Context) error

// plan looks at the listing only if it is told what may come in.
func (s *Session) plan(own Scope, incoming *Scope) (steps []step, err error) {
	locals, localsErr := s.locals()
	shipments, err := s.journal.Shipments()
	if err = cmp.Or(err, localsErr); err != nil {
		return nil, err
	}
	newest := map[string]name{}
	for _, n := range s.named(func(n name) bool { return incoming != nil && n.kind != runKind }) {
		newest[n.id] = n
	}
	for _, l := range locals {
		shipment, wasShipped := shipments[l.name.id]
		theirs, isListed := newest[l.name.id]
		isUnsent := shipment.Name != l.name.String() || shipment.Resolved
		hasVanished := incoming != nil && !isListed
		switch {
		case isListed && theirs.revision > l.name.revision:
			steps = append(steps, func(ctx context.Context) error { return s.download(ctx, theirs) })
		case (isUnsent || hasVanished) && own.names(l.name):
			// An unsaved state is named for its content, so the same ID can have been resolved before.
			mayBeResolved := wasShipped && !shipment.Resolved || l.name.kind == killedKind
			steps = append(steps, func(ctx context.Context) error { return s.upload(ctx, l, shipment.Name, mayBeResolved) })
		case hasVanished && (!isUnsent || l.name.kind == killedKind):
			steps = append(steps, func(ctx context.Context) error {
				_, err := s.dropIfResolved(ctx, l)
				return err
			})
		}
		delete(shipments, l.name.id)
		delete(newest, l.name.id)
	}
	for id, shipment := range shipments {
		if n, ok := parseName(shipment.Name); ok && shipment.Resolved {
			if _, isListed := newest[id]; isListed || own.names(n) {
				steps = append(steps, func(ctx context.Context) error { return s.withdraw(ctx, n) })
			}
			if newest[id].revision <= n.revision { // a later one has more than was resolved
				delete(newest, id)
			}
		}
	}
	for _, n := range newest {
		if runsHere := n.kind == killedKind && s.journal.HasApply(n.id); incoming.covers(n) && !runsHere {
			steps = append(steps, func(ctx context.Context) error { return s.download(ctx, n) })
		}
	}
	return steps, nil
}

func (s *Session) isResolved(ctx context.Context, n name) (bool, error) {
	_, found, err := s.get(ctx, shortPatience, resolvedName(n))
	return found, err
}

func (s *Session) dropIfResolved(ctx context.Context, l local) (resolved bool, err error) {
	if resolved, err = s.isResolved(ctx, l.name); !resolved {
		return false, err
	}
	return true, cmp.Or(l.forget(ctx), s.journal.ForgetShipment(l.name.id))
}

// upload drops the leftover instead, if another runner has resolved it.
func (s *Session) upload(ctx context.Context, l local, previous string, mayBeResolved bool) error {
	if mayBeResolved {
		if resolved, err := s.dropIfResolved(ctx, l); resolved || err != nil {
			return err
		}
	}
	parcel, err := l.pack()
	if err == nil {
		err = s.put(ctx, longPatience, l.name.String(), encode(parcel, parcel.Body))
	}
	if err == nil {
		err = s.journal.NoteShipment(l.name.id, l.name.String())
	}
	if err == nil && previous != "" && previous != l.name.String() {
		err = s.delete(ctx, previous)
	}
	return err
}

func (s *Session) download(ctx context.Context, n name) error {
	data, found, err := s.get(ctx, longPatience, n.String())
	if !found {
		return err
	}
	parcel, body, err := decode[journal.Parcel](n.String(), data)
	if err != nil {
		return err
	}
	unpack := s.journal.UnpackApply
	if n.kind == unsavedKind {
		unpack = s.journal.UnpackUnsaved
	}
	if parcel.Body = body; parcel.ID != n.id {
		err = errors.New("it has another ID")
	} else {
		err = unpack(ctx, parcel)
	}
	if err != nil {
		return fmt.Errorf("%v: %w", n, err)
	}
	return s.journal.NoteShipment(n.id, n.String())
}

// withdraw says that the leftover is resolved before it goes, and takes its earlier revisions along.
func (s *Session) withdraw(ctx context.Context, n name) error {
	if err := s.put(ctx, shortPatience, resolvedName(n), []byte("resolved\n")); err != nil {
		return err
	}
	earlier := s.named(func(other name) bool {
		return other.kind == n.kind && other.id == n.id && other.revision < n.revision
	})
	for _, each := range append(earlier, n) {
		if err := s.delete(ctx, each.String()); err != nil {
			return err
		}
	}
	return s.journal.ForgetShipment(n.id)
}

// DeclareKilled makes a leftover of what another runner's apply has recorded, and adds it to the listing. That
// only blocks, so it needs no proof: if the apply lives and saves, the next run finds nothing missing.
func (s *Session) DeclareKilled(ctx context.Context, run Sighting) error {
	n := run.killedName()
	if len(run.events) == 0 || s.IsDeclared(run) {
		return nil
	}
	if resolved, err := s.WasResolved(ctx, run); resolved || err != nil {
		return err
	}
	parcel := journal.Parcel{Version: journal.Version, ID: n.id, State: run.record.State, Key: run.record.Key}
	if err := s.put(ctx, longPatience, n.String(), encode(parcel, run.events)); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listed = append(s.listed, n)
	return nil
}

// Retract withdraws what others have declared killed of an apply that has saved its state after all, as one does
// that was only cut off. Left there, it would block as soon as a later run has destroyed one of those resources.
func (p *Presence) Retract(ctx context.Context) error {
	s := p.session
	if len(p.events) == 0 || s.journal.HasApply(p.name.id) {
		return nil
	}
	err := s.Look(ctx)
	for _, n := range s.named(func(n name) bool { return n.kind == killedKind && n.id == p.name.id }) {
		err = cmp.Or(err, s.withdraw(ctx, n)) // each, since a journal drops only the revision that it finds resolved
	}
	return err
}

func (s Sighting) killedName() name {
	return nameOf(killedKind, s.name.id, s.record.State, []backend.Target{s.Facts.Target}, s.events)
}

// IsDeclared reports whether all that the apply has recorded is a leftover already.
func (s *Session) IsDeclared(run Sighting) bool {
	own := run.killedName()
	return len(s.named(func(n name) bool { return n.kind == killedKind && n.id == own.id && n.revision >= own.revision })) > 0
}

// WasResolved reports whether all that the apply has recorded has been dealt with.
func (s *Session) WasResolved(ctx context.Context, run Sighting) (bool, error) {
	return s.isResolved(ctx, run.killedName())
}

// ScopeOfID returns that of what the last listing has under an ID.
func (s *Session) ScopeOfID(id string) Scope {
	scope := Scope{}
	for _, n := range s.named(func(n name) bool { return n.id == id }) {
		scope = append(scope, n.tags...)
	}
	return scope
}

// KeepAside stores a state that a person has given up or replaced. Nothing deletes it.
func (s *Session) KeepAside(ctx context.Context, file string, data []byte) error {
	return s.put(ctx, longPatience, setAsidePrefix+file, data)
}
