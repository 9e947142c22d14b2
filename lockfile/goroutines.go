package lockfile

import (
	"container/list"
	"sync"

	"github.com/procsafe/procsafe/lockfile/internal/sidefile"
)

// A goroutineQueue orders the goroutines of this process that want one lock.
// Only the first queues with other processes or blocks in the kernel. Such a
// call cannot be interrupted, so one who gives up leaves it here, and the next
// waits for that call instead of blocking another thread.
type goroutineQueue struct {
	id    fileID
	users int // guarded by goroutineQueues.mu

	// mu is held across short system calls too, so that a crowd of
	// goroutines does not become a crowd of threads.
	mu        sync.Mutex
	waiters   list.List               // of *waiter
	cancelled chan struct{}           // closed when a cancelled flock has ended
	watches   map[int64]chan struct{} // by ticket; closed when it is gone
}

var goroutineQueues = struct {
	mu   sync.Mutex
	byID map[fileID]*goroutineQueue
}{byID: map[fileID]*goroutineQueue{}}

// useGoroutineQueue returns the queue of a lock, which lasts until its last done.
func useGoroutineQueue(id fileID) *goroutineQueue {
	goroutineQueues.mu.Lock()
	defer goroutineQueues.mu.Unlock()
	q := goroutineQueues.byID[id]
	if q == nil {
		q = &goroutineQueue{id: id, watches: map[int64]chan struct{}{}}
		goroutineQueues.byID[id] = q
	}
	q.users++
	return q
}

func (q *goroutineQueue) done() {
	goroutineQueues.mu.Lock()
	defer goroutineQueues.mu.Unlock()
	if q.users--; q.users == 0 {
		delete(goroutineQueues.byID, q.id)
	}
}

// background runs block in a goroutine that keeps the queue in use. The
// channel closes once block has returned and forget has run under q.mu.
func (q *goroutineQueue) background(block, forget func()) chan struct{} {
	ended := make(chan struct{})
	useGoroutineQueue(q.id)
	go func() {
		defer q.done()
		defer close(ended)
		block()
		q.mu.Lock()
		defer q.mu.Unlock()
		forget()
	}()
	return ended
}

// remove gives up a place, and wakes the next waiter if it was the first.
func (q *goroutineQueue) remove(place *list.Element) {
	q.mu.Lock()
	defer q.mu.Unlock()
	wasFirst := q.waiters.Front() == place
	q.waiters.Remove(place)
	if next := q.waiters.Front(); wasFirst && next != nil {
		close(next.Value.(*waiter).first)
	}
}

func (q *goroutineQueue) hasWaiter(matches func(shared bool) bool) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	for place := q.waiters.Front(); place != nil; place = place.Next() {
		if matches(place.Value.(*waiter).opts.Shared) {
			return true
		}
	}
	return false
}

// adoptCancelledWait runs finish, which sees a cancelled flock to its end.
func (q *goroutineQueue) adoptCancelledWait(finish func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.cancelled = q.background(finish, func() { q.cancelled = nil })
}

// cancelledWait returns nil if no cancelled flock is in the kernel.
func (q *goroutineQueue) cancelledWait() <-chan struct{} {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.cancelled
}

// watchOne picks one of the tickets, the last unless another is being watched
// already, and returns its index and a channel that closes when it is gone,
// which is nil if it cannot be watched.
func (q *goroutineQueue) watchOne(side *sidefile.File, tickets []sidefile.Ticket) (int, <-chan struct{}) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for i, t := range tickets {
		if gone, ok := q.watches[t.Offset]; ok {
			return i, gone
		}
	}
	last := tickets[len(tickets)-1]
	if watch := side.Watch(last); watch != nil {
		q.watches[last.Offset] = q.background(watch, func() { delete(q.watches, last.Offset) })
	}
	return len(tickets) - 1, q.watches[last.Offset]
}
