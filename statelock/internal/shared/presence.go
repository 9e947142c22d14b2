package shared

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/procsafe/procsafe/statelock/internal/journal"
	"github.com/procsafe/procsafe/statelock/internal/pace"
)

const (
	// renewals is how often a run renews its record in one Silence.
	renewals = 12
	// eventPatience is how long an apply's output is held back for its events to reach the store.
	eventPatience = 250 * time.Millisecond
	// lastPatience is how long the end of a command waits for a store that is not answering.
	lastPatience = 1500 * time.Millisecond
	// bytesPerSecond bounds the traffic of a large apply, whose whole record is sent each time.
	bytesPerSecond = 2 << 20
)

// A runRecord is the first line of a run's object. An apply's events follow it.
type runRecord struct {
	Version int           `json:"version"`
	State   string        `json:"state"` // the name of its directory in the journal
	Key     string        `json:"key"`
	Run     journal.Run   `json:"run"`
	Facts   journal.Facts `json:"facts"`
	Silence time.Duration `json:"silence"`
	Renewal int           `json:"renewal"` // differs each time, whatever the clock does
	// Bound is the run's promise to be dead before it has been silent for Silence.
	Bound bool `json:"bound,omitempty"`
}

// An Announcement is a run that has just started.
type Announcement struct {
	State   *journal.State
	Run     journal.Run
	Facts   journal.Facts
	Silence time.Duration
	// Kill, if set, ends the run at once. It is called if the run cannot keep its promise.
	Kill func()
	// Failed is told of each renewal that has failed.
	Failed func(error)
}

// A Presence keeps a run's record fresh, beside the run.
//
// It keeps one side of a bargain. Others start their watch only once a renewal has reached the store, and so
// after it was sent. A bound run is killed before Silence has passed since it sent the last one that was
// acknowledged. So whoever has seen no change for Silence has outlived it, and no clocks need agree.
type Presence struct {
	session *Session
	Announcement
	name name

	mu       sync.Mutex
	record   runRecord
	deadline time.Time // zero until it is bound

	backlog *pace.Backlog
	stop    context.CancelFunc
	stopped sync.WaitGroup
	events  []byte // the most that the apply has recorded; only for renew
	lastErr error  // may be read once it has stopped
}

// Announce does not wait for the store. End the Presence once the run has.
func (s *Session) Announce(ctx context.Context, a Announcement) *Presence {
	p := &Presence{
		session: s, Announcement: a, backlog: pace.NewBacklog(),
		name: name{runKind, journal.ApplyID(a.Run.ID), "0", ScopeOf(a.State.Name(), a.Facts.Target)},
		record: runRecord{
			Version: journal.Version, State: a.State.Name(), Key: a.State.Key(), Run: a.Run, Facts: a.Facts, Silence: a.Silence,
		},
	}
	p.record.Facts.Version = journal.Version
	ctx = context.WithoutCancel(ctx) // a run that is being stopped still lives
	running, stop := context.WithCancel(ctx)
	p.stop = stop
	p.stopped.Go(func() {
		sending, giveUp := context.WithCancelCause(ctx)
		defer giveUp(nil)
		context.AfterFunc(running, func() { time.AfterFunc(lastPatience, func() { giveUp(errNoAnswer) }) })
		p.keepRenewing(sending, running)
	})
	if a.Kill != nil {
		p.stopped.Go(func() { p.enforce(running) })
	}
	return p
}

// Update has newer facts sent soon.
func (p *Presence) Update(facts journal.Facts) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.record.Facts = facts
	p.backlog.Send()
}

// SendEvents waits a moment for the apply's record to reach the store, so that what a person has seen is there.
func (p *Presence) SendEvents() { p.backlog.Drain(eventPatience) }

func (p *Presence) keepRenewing(ctx, running context.Context) {
	interval := p.Silence / renewals
	for mayBind := false; running.Err() == nil; {
		began := time.Now()
		size, err := p.renew(ctx, began, mayBind)
		// A store that has never answered in good time gets no promise, and so kills no plan.
		mayBind = mayBind || err == nil && time.Since(began) < p.Silence/4
		rest := time.Duration(size) * time.Second / bytesPerSecond
		if p.lastErr = err; err != nil {
			p.Failed(err)
			rest = interval / 4
		}
		pace.Sleep(running, min(rest, interval/2))
		if err == nil {
			p.backlog.Await(running, interval-time.Since(began))
		}
	}
}

func (p *Presence) renew(ctx context.Context, now time.Time, mayBind bool) (size int, err error) {
	defer p.backlog.Take()()
	// The rest of Silence is for the kill, and for a timer that is late.
	deadline := now.Add(p.Silence * 3 / 4)
	p.mu.Lock()
	if p.isOverdue(now) { // it has been frozen, and may have lost its lock
		p.mu.Unlock()
		return 0, errors.New("this process was suspended, or the store did not answer in time")
	}
	canPromise := mayBind && p.Kill != nil && !p.record.Facts.Held.IsZero()
	if canPromise && !p.record.Bound {
		p.record.Bound, p.deadline = true, deadline // the promise may reach the store though the Put fails
	}
	p.record.Renewal++
	p.record.Run.Seen = now.UTC()
	record := p.record
	p.mu.Unlock()

	// The file goes when the tool ends, and a state that it could not save reaches the store only later.
	events, _ := p.session.journal.ApplyRecord(p.name.id) // the recorder reports a failing disk
	if hasBegun(record) && len(events) > len(p.events) {
		p.events = events
	}
	data := encode(record, p.events)
	patience := longPatience
	if len(p.events) == 0 {
		patience = min(shortPatience, p.Silence/4) // which leaves time for another try
	}
	if err := p.session.put(ctx, patience, p.name.String(), data); err != nil {
		return 0, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if record.Bound && !p.isOverdue(time.Now()) {
		p.deadline = deadline
	}
	return len(data), nil
}

// hasBegun keeps an apply that only waits for the lock from passing for one that may have done something.
func hasBegun(record runRecord) bool {
	return record.Run.NoLock || !record.Facts.Held.IsZero()
}

// isOverdue also asks the wall clock, since the other stands still while a machine is suspended.
func (p *Presence) isOverdue(now time.Time) bool {
	return !p.deadline.IsZero() && (now.After(p.deadline) || now.Round(0).After(p.deadline.Round(0)))
}

func (p *Presence) enforce(running context.Context) {
	for running.Err() == nil {
		p.mu.Lock()
		isOverdue := p.isOverdue(time.Now())
		p.mu.Unlock()
		if isOverdue {
			p.Kill()
			return
		}
		pace.Sleep(running, p.Silence/(4*renewals))
	}
}

// Stop ends the renewals. A Put that is on its way has a moment to end, since it would bring a deleted record back.
func (p *Presence) Stop() {
	p.stop()
	p.stopped.Wait()
}

// Withdraw deletes the record of a run that holds no lock, after [Presence.Stop]. A bound one would pass for a dead
// holder, whose lock the next may fit. So that is tried for as long as a renewal would be, or until ctx ends.
func (p *Presence) Withdraw(ctx context.Context) error {
	for {
		err := p.deleteRecord(context.WithoutCancel(ctx))
		if err == nil || !p.record.Bound || p.isOverdue(time.Now()) || ctx.Err() != nil {
			return err
		}
		p.Failed(err)
		pace.Sleep(ctx, PollInterval(p.Silence))
	}
}

func (p *Presence) deleteRecord(ctx context.Context) error {
	if errors.Is(p.lastErr, errNoAnswer) { // the command has waited for it once
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, lastPatience)
		defer cancel()
	}
	return p.session.delete(ctx, p.name.String())
}

// Leave records how a run has ended that may hold the lock, after [Presence.Stop].
func (p *Presence) Leave(ctx context.Context, run journal.Run) error {
	p.record.Run, p.record.Bound = run, false // if some of it lives on, nobody is left to kill that
	p.record.Renewal++
	return p.session.put(ctx, shortPatience, p.name.String(), encode(p.record, nil))
}
