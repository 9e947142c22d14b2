package lockfile

import (
	"container/list"
	"sync"
)

// A lane queues the goroutines of this process that want one lock. Only its
// head queues with other processes or enters the kernel. A call that blocks
// there cannot be interrupted, so a head that gives up leaves it to the lane,
// and the next head waits for that call instead of making another.
type lane struct {
	id    fileID
	users int // guarded by lanes.mu

	// mu is held across short system calls too, so that a crowd of
	// goroutines does not become a crowd of threads.
	mu        sync.Mutex
	turns     list.List               // of turn
	abandoned chan struct{}           // closed when a cancelled flock has ended
	watches   map[int64]chan struct{} // by ticket; closed when it is gone
}

// A turn is a waiter's place in a lane.
type turn struct {
	come   chan struct{} // closed at the head
	shared bool
}

var lanes struct {
	mu   sync.Mutex
	byID map[fileID]*lane
}

// useLane returns the lane of a lock, which lasts until its last done.
func useLane(id fileID) *lane {
	lanes.mu.Lock()
	defer lanes.mu.Unlock()
	l := lanes.byID[id]
	if l == nil {
		if lanes.byID == nil {
			lanes.byID = map[fileID]*lane{}
		}
		l = &lane{id: id}
		lanes.byID[id] = l
	}
	l.users++
	return l
}

func (l *lane) done() {
	lanes.mu.Lock()
	defer lanes.mu.Unlock()
	if l.users--; l.users == 0 {
		delete(lanes.byID, l.id)
	}
}

// background runs fn in a goroutine that keeps the lane in use.
func (l *lane) background(fn func()) {
	useLane(l.id)
	go func() {
		defer l.done()
		fn()
	}()
}

// dequeue gives up a place, and passes on the turn if it had come.
func (l *lane) dequeue(place *list.Element) {
	l.mu.Lock()
	defer l.mu.Unlock()
	wasHead := l.turns.Front() == place
	l.turns.Remove(place)
	if next := l.turns.Front(); wasHead && next != nil {
		close(next.Value.(turn).come)
	}
}

func (l *lane) hasWaiter(matches func(shared bool) bool) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	for place := l.turns.Front(); place != nil; place = place.Next() {
		if matches(place.Value.(turn).shared) {
			return true
		}
	}
	return false
}

// abandon drops claim once the call that is blocked on it has returned.
func (l *lane) abandon(claim *claim, returned <-chan struct{}) {
	claim.side.mark(markAbandoned)
	ended := make(chan struct{})
	l.mu.Lock()
	l.abandoned = ended
	l.mu.Unlock()
	l.background(func() {
		<-returned
		_ = claim.drop() // nobody is left to tell
		l.mu.Lock()
		l.abandoned = nil
		l.mu.Unlock()
		close(ended)
	})
}

// abandonedWait returns nil if no cancelled flock is in the kernel.
func (l *lane) abandonedWait() <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.abandoned
}

func hasAbandonedWait(id fileID) bool {
	l := useLane(id)
	defer l.done()
	return l.abandonedWait() != nil
}

// watchOne picks one of the tickets, the last unless another is being watched
// already, and returns its index and a channel that closes when it is gone.
func (l *lane) watchOne(side *sideFile, tickets []ticket) (int, <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i, t := range tickets {
		if gone, ok := l.watches[t.offset]; ok {
			return i, gone
		}
	}
	last := len(tickets) - 1
	offset, gone := tickets[last].offset, make(chan struct{})
	if l.watches == nil {
		l.watches = map[int64]chan struct{}{}
	}
	l.watches[offset] = gone
	awaitGone := side.watcher(tickets[last])
	l.background(func() {
		awaitGone()
		l.mu.Lock()
		delete(l.watches, offset)
		l.mu.Unlock()
		close(gone)
	})
	return last, gone
}
