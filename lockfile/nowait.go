package lockfile

import (
	"slices"
	"time"
)

// The kernel can report a lock as taken that nobody holds, or as free that a
// waiter is about to take. These bound how long NoWait looks again when it
// sees a sign of that.
const (
	// A child between fork and exec has a copy of every descriptor, even of
	// an inherited lock that was just released. Its mark goes with the copy.
	forkPatience = 250 * time.Millisecond

	// A thread takes time to wake. It may be a waiter's, or a cancelled
	// wait's, which takes the lock for an instant once it is free.
	wakePatience = 100 * time.Millisecond

	settlePause = time.Millisecond
)

// lockNow takes the lock or fails with ErrLocked.
func (r *request) lockNow(site site) (*Lock, error) {
	queued := func() bool { return r.wouldOvertake(site.id, site.peekSide()) }
	if !r.yield(queued, site.isFree) {
		return nil, refusal(ErrLocked, site.holders())
	}
	// A mark can vanish just before the lock does, so it takes two looks in
	// a row without one to give up.
	for unexplained := 0; ; time.Sleep(settlePause) {
		if lock, err := r.try(site); lock != nil || err != nil {
			return lock, err
		}
		holders := site.holders()
		if slices.ContainsFunc(holders, func(h record) bool { return !h.Shared || !r.opts.Shared }) {
			return nil, refusal(ErrLocked, holders)
		}
		if r.ctx.Err() == nil && time.Since(r.started) < settlingTime(site) {
			unexplained = 0
		} else if unexplained++; unexplained == 2 {
			return nil, refusal(ErrLocked, holders)
		}
	}
}

// yield lets those who are queued go first, and reports whether there is any
// point in trying after them. One who leaves a free lock untaken is stopped,
// and is passed.
func (r *request) yield(queued, free func() bool) bool {
	for ; queued(); time.Sleep(settlePause) {
		if !free() {
			return false
		}
		if time.Since(r.started) > wakePatience {
			break
		}
	}
	return true
}

// wouldOvertake reports whether a waiter wants the lock in a mode that
// conflicts with r's. It closes queue.
func (r *request) wouldOvertake(id fileID, queue *sideFile) bool {
	defer queue.close()
	lane := useLane(id)
	defer lane.done()
	conflicts := func(shared bool) bool { return !shared || !r.opts.Shared }
	return lane.hasWaiter(conflicts) || slices.ContainsFunc(queue.waiting(), func(t ticket) bool { return conflicts(t.shared) })
}

// isFree takes the lock for an instant, so it is only for one that has waiters.
func (s site) isFree() bool {
	probe := newPrivate(s.file)
	locked, _ := probe.lock(false, false) // the waiters report an error
	return locked && probe.close() == nil
}

func settlingTime(site site) time.Duration {
	side := site.peekSide()
	defer side.close()
	switch {
	case side.marked(markForked):
		return forkPatience
	case side.marked(markAbandoned), hasAbandonedWait(site.id):
		return wakePatience
	default:
		return 0
	}
}
