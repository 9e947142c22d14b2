package lockfile

import (
	"slices"
	"time"
)

// The kernel can report a lock as taken that nobody holds. These bound how
// long NoWait looks again when it finds no holder but a sign of that.
const (
	// A child between fork and exec has a copy of every descriptor, even of
	// an inherited lock that was just released. Its mark goes with the copy.
	forkPatience = 2 * time.Second

	// A cancelled wait takes the lock for an instant once it is free. Its
	// mark is also there while a holder without a record keeps it waiting.
	abandonedPatience = 100 * time.Millisecond

	settlePause = time.Millisecond
)

// lockNow takes the lock or fails with ErrLocked.
func (r *request) lockNow(site site) (*Lock, error) {
	if r.opts.Shared {
		if holders := readersAheadOfWriter(site); len(holders) > 0 {
			return nil, refusal(ErrLocked, holders)
		}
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

// readersAheadOfWriter returns the holders, if a writer is waiting for them.
func readersAheadOfWriter(site site) []record {
	side := site.peekSide()
	defer side.close()
	if slices.ContainsFunc(side.waiting(), func(t ticket) bool { return !t.shared }) {
		return side.holders()
	}
	return nil
}

func settlingTime(site site) time.Duration {
	side := site.peekSide()
	defer side.close()
	switch {
	case side.marked(markForked):
		return forkPatience
	case side.marked(markAbandoned), hasAbandonedWait(site.id):
		return abandonedPatience
	default:
		return 0
	}
}
