package lockfile

import (
	"errors"
	"slices"
	"time"

	"github.com/procsafe/procsafe/lockfile/internal/sidefile"
)

// lockNow takes the lock or fails with ErrLocked.
func (r *request) lockNow(file target) (*Lock, error) {
	queued := func() bool { return r.wouldOvertake(file.id, file.readSide()) }
	free := func() bool {
		free, _ := file.isFree() // the waiters report an error
		return free
	}
	if !r.letWaitersGoFirst(queued, free) {
		return nil, refusal(ErrLocked, file.holders())
	}
	// A flag can vanish just before the lock does, so it takes two looks in a
	// row without one to give up.
	for unexplained := 0; ; time.Sleep(retryPause) {
		if lock, err := r.try(file); lock != nil || err != nil {
			return lock, err
		}
		holders := file.holders()
		if slices.ContainsFunc(holders, func(h sidefile.Record) bool { return r.conflictsWith(h.Shared) }) {
			return nil, refusal(ErrLocked, holders)
		}
		if r.ctx.Err() == nil && time.Since(r.started) < patienceFor(file) {
			unexplained = 0
		} else if unexplained++; unexplained == 2 {
			return nil, refusal(ErrLocked, holders)
		}
	}
}

func (r *request) conflictsWith(shared bool) bool { return !shared || !r.opts.Shared }

// letWaitersGoFirst reports whether there is any point in trying after them.
// One who leaves a free lock untaken is stopped, and is passed.
func (r *request) letWaitersGoFirst(queued, free func() bool) bool {
	for ; queued(); time.Sleep(retryPause) {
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
// conflicts with r's. It closes processes.
func (r *request) wouldOvertake(id fileID, processes *sidefile.File) bool {
	defer processes.Close()
	goroutines := useGoroutineQueue(id)
	defer goroutines.done()
	return goroutines.hasWaiter(r.conflictsWith) ||
		slices.ContainsFunc(processes.Waiting(), func(t sidefile.Ticket) bool { return r.conflictsWith(t.Shared) })
}

// isFree takes the lock for an instant.
func (t target) isFree() (bool, error) {
	side := t.readSide()
	side.Raise(sidefile.BriefHold)
	locked, err := flockFile(t.resolved, Options{}, false)
	return locked != nil, errors.Join(err, descriptors{side: side, locked: locked}.close())
}

// patienceFor returns how long the lock may seem taken with nobody holding it.
func patienceFor(file target) time.Duration {
	side, goroutines := file.readSide(), useGoroutineQueue(file.id)
	defer side.Close()
	defer goroutines.done()
	switch {
	case side.Raised(sidefile.ForkedCopy):
		return forkPatience
	case side.Raised(sidefile.BriefHold), goroutines.cancelledWait() != nil:
		return wakePatience
	}
	return 0
}
