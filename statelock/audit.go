package statelock

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/procsafe/procsafe/statelock/internal/journal"
)

// An Event is a kind of [AuditEntry]. A later release may add more.
type Event string

// The events.
const (
	EventDecision      Event = "decision"       // to release a lock or to keep it
	EventReleased      Event = "released"       // follows a decision to release
	EventReleaseFailed Event = "release-failed" // or else this does, unless the runner died
	EventBlocked       Event = "blocked"        // a run was refused for an unsaved state or a killed apply
	EventResolved      Event = "resolved"       // one of those was dealt with
	EventDismissed     Event = "dismissed"      // a person gave up a killed apply's resources
)

// An AuditEntry is one line of the audit log.
type AuditEntry struct {
	Time  time.Time
	Event Event
	By    string // user@host of the process that wrote it
	PID   int
	State string

	// Lock and Evidence are zero for an event about an unsaved state.
	Lock     Info
	Evidence Evidence
	Decision Decision
}

// Audit returns the audit log, oldest first, with the newest 2,000 entries of the Store. It changes nothing.
func (g *Guard) Audit(ctx context.Context) ([]AuditEntry, error) {
	stored, err := g.journal.Entries(ctx)
	if err = journalError(err); g.opts.Store != nil {
		others, storeErr := g.newSharing().Entries(ctx)
		stored, err = append(stored, others...), errors.Join(err, storeError(storeErr))
		slices.SortStableFunc(stored, func(a, b journal.Entry) int { return a.Time.Compare(b.Time) })
		stored = slices.CompactFunc(stored, func(a, b journal.Entry) bool { // our own are in both
			return a.Time.Equal(b.Time) && a.By == b.By && a.PID == b.PID
		})
	}
	var entries []AuditEntry
	for _, e := range stored {
		entries = append(entries, AuditEntry{
			Time: e.Time, Event: Event(e.Event), By: e.By, PID: e.PID, State: e.State, Lock: Info(e.Lock),
			Evidence: Evidence{e.Evidence.Backend, verdictNamed(e.Evidence.Holder), e.Evidence.StateComplete},
			Decision: Decision{Unlock: e.Unlock, Reason: e.Reason},
		})
	}
	return entries, err
}

// audit records an entry even if the caller has given up meanwhile.
func (c *call) audit(ctx context.Context, event Event, entry journal.Entry) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), auditTimeout)
	defer cancel()
	policy := c.opts.Policy
	entry.Event, entry.By, entry.State = string(event), self(), c.key
	entry.Policy = journal.Policy{
		ForceUnlock: policy.ForceUnlock.String(), LockIdentifier: policy.LockIdentifier,
		SoleUser: policy.SoleUser, AfterApply: policy.AfterApply, AllowRacy: policy.AllowRacy, AtomicUnlock: c.opts.AtomicUnlock,
	}
	if err := c.journal.Audit(ctx, &entry); err != nil || c.store == nil || c.store.hangs.Load() {
		return err
	}
	err := c.store.Audit(ctx, entry)
	c.store.tolerate(ctx, err)
	if event == EventDecision && entry.Unlock { // this machine's log may be thrown away, so it is no record of a release
		return storeError(err)
	}
	return nil
}

// auditLeftover is for what happens to an unsaved state or a killed apply, whether or not it can be recorded.
func (c *call) auditLeftover(ctx context.Context, event Event, reason string) {
	if err := c.audit(ctx, event, journal.Entry{Reason: reason}); err != nil {
		c.opts.Logger.WarnContext(ctx, "could not write the audit log", "state", c.key, "error", err)
	}
}
