package lockfile

import (
	"container/list"
	"log/slog"
	"os"
	"slices"
	"time"
)

const (
	// handOverTime is how long OnWait is put off when no holder is known,
	// since a new one may be about to write its record.
	handOverTime = 5 * time.Millisecond

	// abandonedPause is how often the head tries the lock while it waits
	// behind a cancelled flock, which may want more than it does.
	abandonedPause = 10 * time.Millisecond
)

// A waiter takes a request through three waits: for the head of its lane,
// for the tickets of other processes, and for the lock itself.
type waiter struct {
	*request
	lane      *lane
	openQueue func() *sideFile
	holders   func() []record

	place   *list.Element // in the lane
	turn    chan struct{} // closed at the head of the lane
	pinned  *os.File      // from then on, or an unrelated file could come to share the lane
	queue   *sideFile
	ticket  ticket
	ahead   []ticket
	unknown bool // a first look found no holder to announce
}

func newWaiter(r *request, id fileID, openQueue func() *sideFile, holders func() []record) *waiter {
	return &waiter{request: r, lane: useLane(id), openQueue: openQueue, holders: holders}
}

// tryOrEnqueue calls try if the lane is empty, and joins the lane unless that
// settles the matter.
func (w *waiter) tryOrEnqueue(try func() (*Lock, error)) (*Lock, error) {
	w.lane.mu.Lock()
	defer w.lane.mu.Unlock()
	empty := w.lane.turns.Len() == 0
	if empty {
		if lock, err := try(); lock != nil || err != nil {
			return lock, err
		}
	}
	w.turn = make(chan struct{})
	w.place = w.lane.turns.PushBack(turn{w.turn, w.opts.Shared})
	if empty {
		close(w.turn)
	}
	return nil, nil
}

func (w *waiter) leave() {
	w.queue.close()
	if w.place != nil {
		w.lane.dequeue(w.place)
	}
	if w.pinned != nil {
		_ = w.pinned.Close() // nothing was written
	}
	w.lane.done()
}

// reachFront waits until nobody is ahead. The lane is named after site.
func (w *waiter) reachFront(site site) (err error) {
	for !isClosed(w.turn) {
		if _, err := w.pause(w.turn, time.Hour); err != nil { // there is no ticket to renew yet
			return err
		}
	}
	if w.pinned, err = site.pin(); err != nil {
		return err
	}
	w.queue = w.openQueue()
	w.ticket, w.ahead = w.queue.takeTicket(w.opts.Shared)
	for len(w.ahead) > 0 {
		i, gone := w.lane.watchOne(w.queue, w.ahead)
		isGone, err := w.pause(gone, beat)
		if err != nil {
			return err
		}
		if isGone || !w.queue.stillWaiting(w.ahead[i]) {
			w.ahead = slices.Delete(w.ahead, i, i+1)
			w.ahead = slices.DeleteFunc(w.ahead, func(t ticket) bool { return !w.queue.stillWaiting(t) })
		}
	}
	return nil
}

// lockAtFront waits for the holders to leave.
func (w *waiter) lockAtFront(site site) (*Lock, error) {
	for {
		abandoned := w.lane.abandonedWait()
		if lock, err := w.try(site); lock != nil || err != nil {
			return lock, err
		}
		if abandoned == nil {
			return w.lockInKernel(newClaim(site, w.opts))
		}
		if _, err := w.pause(abandoned, abandonedPause); err != nil {
			return nil, err
		}
	}
}

func (w *waiter) lockInKernel(claim *claim) (*Lock, error) {
	claim.writeRecord() // now, to keep it out of the hand-off
	var lockErr error
	returned := make(chan struct{})
	go func() {
		defer close(returned)
		_, lockErr = claim.lock(true)
	}()
	finished := false
	defer func() { // also if OnWait panics
		if !finished {
			w.lane.abandon(claim, returned)
		}
	}()
	for !finished {
		var err error
		if finished, err = w.pause(returned, beat); err != nil {
			return nil, err
		}
	}
	return claim.conclude(true, lockErr)
}

// pause waits for event, for at most limit, and reports whether it happened.
// It is where a waiter announces itself, keeps its ticket valid and gives up.
func (w *waiter) pause(event <-chan struct{}, limit time.Duration) (bool, error) {
	if w.ctx.Err() != nil {
		return false, w.giveUp()
	}
	if w.announce(); !w.announced {
		limit = min(limit, handOverTime)
	}
	w.ticket = w.queue.renew(w.ticket)
	timer := time.NewTimer(limit)
	defer timer.Stop()
	select {
	case <-w.ctx.Done():
	case <-event:
	case <-timer.C:
	}
	if w.ctx.Err() != nil {
		return false, w.giveUp()
	}
	return isClosed(event), nil
}

func (w *waiter) giveUp() error {
	return refusal(w.ctx.Err(), w.currentHolders())
}

func (w *waiter) currentHolders() []record {
	w.lane.mu.Lock()
	defer w.lane.mu.Unlock()
	return w.holders()
}

func (w *waiter) announce() {
	log := w.opts.logger()
	if w.announced || w.opts.OnWait == nil && !log.Enabled(w.ctx, slog.LevelInfo) {
		w.announced = true
		return
	}
	var holder Holder
	if holders := w.currentHolders(); len(holders) > 0 {
		holder = holders[0].Holder
	} else if !w.unknown {
		w.unknown = true
		return
	}
	w.announced = true
	log.InfoContext(w.ctx, "waiting for a lock", "path", w.path, "holder", holder.String())
	if w.opts.OnWait != nil {
		w.opts.OnWait(holder)
	}
}

func isClosed(event <-chan struct{}) bool {
	select {
	case <-event:
		return true
	default:
		return false
	}
}
