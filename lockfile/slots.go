package lockfile

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/procsafe/procsafe/lockfile/internal/sidefile"
)

// AcquireSlot takes one of n exclusive locks in dir, so that at most n
// callers, in all processes, hold one at a time. It creates dir if it is
// missing. Waiters are served in order, each with whichever slot is free
// first. Callers that disagree on n are limited by the largest.
//
// The options and errors are those of [Acquire], except that Shared is refused.
//
// The first waiter polls the slots every few milliseconds, and in a long wait every 25.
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

const (
	slotPrefix = "slot-"
	slotQueue  = "slots" // no such lock file exists, only its side file
)

// inside is filepath.Join without the lexical treatment of "..".
func inside(dir, name string) string { return dir + string(os.PathSeparator) + name }

func (s slots) slotPath(i int) string { return inside(s.path, slotPrefix+strconv.Itoa(i)) }

// locateQueue returns the first slot, and the id of the goroutines' queue. Each
// n has its own: a caller must not wait behind one that may use fewer slots.
func (s slots) locateQueue() (target, fileID, error) {
	first, err := s.locate(s.slotPath(0))
	if errors.Is(err, ErrReentrant) {
		err = nil // another slot may do
	}
	id := first.id
	id.slots = s.n
	return first, id, err
}

func (s slots) openQueue() *sidefile.File {
	return s.openSide(inside(s.path, slotQueue), uint64(s.n))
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
		defer queue.Close()
		if len(queue.Waiting()) > 0 {
			return nil, nil
		}
		return s.tryEach(s.try)
	})
	if lock != nil || err != nil {
		return lock, err
	}
	if err := w.awaitEarlierWaiters(first); err != nil {
		return nil, err
	}
	for atFront := time.Now(); ; {
		if lock, err := s.tryEach(s.try); lock != nil || err != nil {
			return lock, err
		}
		limit := slotPauseAfter(time.Since(atFront), s.n)
		if first.remote {
			limit = max(limit, remotePauseAfter(time.Since(atFront)))
		}
		if _, err := w.pause(nil, limit); err != nil {
			return nil, err
		}
	}
}

func (s slots) lockAnyNow() (*Lock, error) {
	_, id, err := s.locateQueue()
	if err != nil {
		return nil, err
	}
	if !s.letWaitersGoFirst(func() bool { return s.wouldOvertake(id, s.openQueue()) }, s.anyIsFree) {
		return nil, refusal(ErrLocked, s.holders())
	}
	lock, err := s.tryEach(func(file target) (*Lock, error) {
		lock, err := s.lockNow(file)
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
func (s slots) tryEach(try func(target) (*Lock, error)) (*Lock, error) {
	enclosing := 0
	for i := range s.n {
		file, err := s.locate(s.slotPath(i))
		if errors.Is(err, ErrReentrant) {
			enclosing++
			continue
		}
		if err != nil {
			return nil, err
		}
		if lock, err := try(file); lock != nil || err != nil {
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
		file, err := find(s.slotPath(i))
		if err != nil {
			return true // what is missing is free, and tryEach reports other errors
		}
		if free, _ := file.isFree(); free {
			return true
		}
	}
	return false
}

func (s slots) holders() []sidefile.Record {
	var all []sidefile.Record
	for i := range s.n {
		file, err := find(s.slotPath(i))
		if err != nil {
			break // slots are created in order
		}
		all = append(all, file.holders()...)
	}
	return all
}
