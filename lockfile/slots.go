package lockfile

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"time"
)

// The kernel cannot wait for one of several locks without a thread for each,
// so the first in the queue, and nobody else, looks at all slots in turn.
const (
	slotPause     = 2 * time.Millisecond
	slotPauseEach = 250 * time.Microsecond // keeps the cost level as n grows
	slotPauseLong = 25 * time.Millisecond
)

// slotPauseAfter grows with the wait, so that a long one costs little
// processor time and is prolonged by about a hundredth at most.
func slotPauseAfter(waited time.Duration, n int) time.Duration {
	return min(max(slotPause+time.Duration(n)*slotPauseEach, min(waited/100, slotPauseLong)), beat)
}

// AcquireSlot takes one of n exclusive locks in dir, so that at most n
// callers, in all processes, hold one at a time. It creates dir if it is
// missing. Waiters are served in order, each with whichever slot is free
// first. Callers that disagree on n are limited by the largest.
//
// The options and errors are those of [Acquire], except that Shared is refused.
func AcquireSlot(ctx context.Context, dir string, n int, opts Options) (*Lock, error) {
	if n < 1 {
		return nil, annotate(dir, fmt.Errorf("the number of slots is %d; it must be at least 1", n))
	}
	if opts.Shared {
		return nil, annotate(dir, errors.New("a slot cannot be shared; leave Options.Shared unset"))
	}
	slots := slots{request: newRequest(ctx, dir, opts), n: n}
	if opts.NoWait {
		return slots.run(slots.lockAnyNow)
	}
	return slots.run(slots.lockAny)
}

type slots struct {
	*request
	n int
}

func (s slots) slotPath(i int) string {
	return s.path + string(os.PathSeparator) + "slot-" + strconv.Itoa(i)
}

// locateQueue returns the first slot, and the id of the lane. Each n has its
// own queue: a caller must not wait behind one that may use fewer slots.
func (s slots) locateQueue() (site, fileID, error) {
	first, err := locate(s.slotPath(0), s.opts.logger())
	id := first.id
	id.slots = s.n
	return first, id, err
}

func (s slots) openQueue() *sideFile {
	return openSideFile(s.path+string(os.PathSeparator)+"slots", uint64(s.n), s.opts.logger())
}

func (s slots) lockAny() (*Lock, error) {
	first, id, err := s.locateQueue()
	if err != nil {
		return nil, err
	}
	w := newWaiter(s.request, id, s.openQueue, s.holders)
	defer w.leave()
	lock, err := w.tryOrEnqueue(func() (*Lock, error) {
		queue := s.openQueue()
		defer queue.close()
		if len(queue.waiting()) > 0 {
			return nil, nil
		}
		return s.tryEach(s.try)
	})
	if lock != nil || err != nil {
		return lock, err
	}
	if err := w.reachFront(first); err != nil {
		return nil, err
	}
	for atFront := time.Now(); ; {
		if lock, err := s.tryEach(s.try); lock != nil || err != nil {
			return lock, err
		}
		if _, err := w.pause(nil, slotPauseAfter(time.Since(atFront), s.n)); err != nil {
			return nil, err
		}
	}
}

func (s slots) lockAnyNow() (*Lock, error) {
	_, id, err := s.locateQueue()
	if err != nil {
		return nil, err
	}
	if !s.yield(func() bool { return s.wouldOvertake(id, s.openQueue()) }, s.anyIsFree) {
		return nil, refusal(ErrLocked, s.holders())
	}
	lock, err := s.tryEach(func(site site) (*Lock, error) {
		lock, err := s.lockNow(site)
		if errors.Is(err, ErrLocked) {
			return nil, nil
		}
		return lock, err
	})
	if lock == nil && err == nil {
		err = refusal(ErrLocked, s.holders())
	}
	return lock, err
}

// tryEach returns the first slot that try can take.
func (s slots) tryEach(try func(site) (*Lock, error)) (*Lock, error) {
	enclosing := 0
	for i := range s.n {
		site, err := s.locate(s.slotPath(i))
		if errors.Is(err, ErrReentrant) {
			enclosing++
			continue
		}
		if err != nil {
			return nil, err
		}
		if lock, err := try(site); lock != nil || err != nil {
			return lock, err
		}
	}
	if enclosing == s.n {
		return nil, ErrReentrant
	}
	return nil, nil
}

func (s slots) anyIsFree() bool {
	for i := range s.n {
		if site, err := find(s.slotPath(i), s.opts.logger()); err != nil || site.isFree() {
			return true // what is missing is free, and tryEach reports other errors
		}
	}
	return false
}

func (s slots) holders() []record {
	var all []record
	for i := range s.n {
		site, err := find(s.slotPath(i), s.opts.logger())
		if err != nil {
			break // slots are created in order
		}
		all = append(all, site.holders()...)
	}
	return oldestFirst(all)
}
