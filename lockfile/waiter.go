package lockfile

import (
	"container/list"
	"log/slog"
	"os"
	"slices"
	"time"

	"github.com/procsafe/procsafe/internal/spans"

	"github.com/procsafe/procsafe/internal/cmdutil"
	"github.com/procsafe/procsafe/lockfile/internal/sidefile"
)

// A waiter takes a request through three waits: for earlier goroutines, for
// earlier processes, and for the holders.
type waiter struct {
	*request
	goroutines   *goroutineQueue
	openSideFile func() *sidefile.File
	holders      func() []sidefile.Record

	place     *list.Element  // in goroutines
	first     chan struct{}  // closed when it is the first of them
	pinned    *os.File       // keeps an unrelated file from getting the inode number, and so the queue
	processes *sidefile.File // has its ticket
	delayed   bool           // OnWait was put off once
}

func newWaiter(r *request, id fileID, openSideFile func() *sidefile.File, holders func() []sidefile.Record) *waiter {
	return &waiter{request: r, goroutines: useGoroutineQueue(id), openSideFile: openSideFile, holders: holders}
}

// tryOrEnqueue calls try if no goroutine waits, and queues unless that settles
// the matter.
func (w *waiter) tryOrEnqueue(try func() (*Lock, error)) (*Lock, error) {
	w.goroutines.mu.Lock()
	defer w.goroutines.mu.Unlock()
	w.first = make(chan struct{})
	if w.goroutines.waiters.Len() == 0 {
		if lock, err := try(); lock != nil || err != nil {
			return lock, err
		}
		close(w.first)
	}
	w.place = w.goroutines.waiters.PushBack(w)
	return nil, nil
}

func (w *waiter) leave() {
	w.processes.Close()
	if w.place != nil {
		w.goroutines.remove(w.place)
	}
	if w.pinned != nil {
		_ = w.pinned.Close() // nothing was written
	}
	w.goroutines.done()
}

// awaitEarlierWaiters returns when no goroutine and no process is ahead.
func (w *waiter) awaitEarlierWaiters(file target) (err error) {
	for !cmdutil.IsClosed(w.first) {
		if _, err := w.pause(w.first, time.Hour); err != nil { // there is no ticket to renew yet
			return err
		}
	}
	if w.pinned, err = file.open(); err != nil {
		return err
	}
	w.processes = w.openSideFile()
	for ahead := w.processes.Enqueue(w.opts.Purpose, w.opts.Shared); len(ahead) > 0; {
		var gone <-chan struct{} // stays nil on a network volume, where we poll
		i, limit := len(ahead)-1, remotePauseAfter(time.Since(w.started))
		if !file.remote {
			i, gone = w.goroutines.watchOne(w.processes, ahead)
			limit = sidefile.Tick
		}
		isGone, err := w.pause(gone, limit)
		if err != nil {
			return err
		}
		if isGone || !w.processes.StillWaiting(ahead[i]) {
			ahead = slices.Delete(ahead, i, i+1)
			ahead = slices.DeleteFunc(ahead, func(t sidefile.Ticket) bool { return !w.processes.StillWaiting(t) })
		}
	}
	return nil
}

// awaitHolders takes the lock once the holders have left.
func (w *waiter) awaitHolders(file target) (*Lock, error) {
	for {
		cancelled := w.goroutines.cancelledWait()
		if lock, err := w.try(file); lock != nil || err != nil {
			return lock, err
		}
		limit := cancelledWaitPause
		if file.remote {
			limit = remotePauseAfter(time.Since(w.started))
		} else if cancelled == nil {
			return w.blockInKernel(file)
		}
		if _, err := w.pause(cancelled, limit); err != nil {
			return nil, err
		}
	}
}

// blockInKernel waits in flock itself, so that the hand-off needs no poll. That call cannot be
// interrupted, so one who gives up leaves it to the goroutineQueue, which drops the lock it gets.
func (w *waiter) blockInKernel(file target) (_ *Lock, err error) {
	fds := descriptors{side: w.openSide(file.resolved, file.id.inode), shared: w.opts.Shared, inherit: w.opts.Inherit}
	fds.side.PrepareHolder(w.opts.Purpose, w.opts.Shared) // now, to keep it out of the hand-off
	var flockErr error
	returned, finished := make(chan struct{}), false
	go func() {
		defer close(returned)
		fds.locked, flockErr = flockFile(file.resolved, w.opts, true)
	}()
	defer func() { // also if OnWait panics
		if !finished {
			fds.side.Raise(sidefile.BriefHold)
			w.goroutines.adoptCancelledWait(func() {
				<-returned
				_ = fds.close() // nobody is left to tell
			})
		}
	}()
	for !finished {
		if finished, err = w.pause(returned, sidefile.Tick); err != nil {
			return nil, err
		}
	}
	if flockErr != nil {
		fds.side.Close()
		return nil, flockErr
	}
	return newLock(file, fds)
}

// pause waits for event, for at most limit, and reports whether it happened.
// It is where a waiter calls OnWait, keeps its ticket valid and gives up.
func (w *waiter) pause(event <-chan struct{}, limit time.Duration) (bool, error) {
	if w.wait == nil {
		_, span := spans.Start(w.ctx, "lock.wait", slog.String("path", w.path), slog.String("purpose", w.opts.Purpose))
		w.wait = &span
	}
	if w.ctx.Err() == nil {
		if w.announce(); !w.announced {
			limit = min(limit, onWaitDelay)
		}
		w.processes.Renew()
		select {
		case <-w.ctx.Done():
		case <-event:
		case <-time.After(limit):
		}
	}
	if err := w.ctx.Err(); err != nil {
		return false, refusal(err, w.currentHolders())
	}
	return cmdutil.IsClosed(event), nil
}

func (w *waiter) currentHolders() []sidefile.Record {
	w.goroutines.mu.Lock()
	defer w.goroutines.mu.Unlock()
	return w.holders()
}

// announce calls OnWait and logs the wait, once. It waits one round for a holder's name.
func (w *waiter) announce() {
	log := w.opts.logger()
	if w.announced || w.opts.OnWait == nil && !log.Enabled(w.ctx, slog.LevelInfo) {
		w.announced = true
		return
	}
	var holder Holder
	if holders := oldestFirst(w.currentHolders()); len(holders) > 0 {
		holder = holders[0]
	} else if !w.delayed {
		w.delayed = true
		return
	}
	w.announced = true
	log.InfoContext(w.ctx, "waiting for a lock", "path", w.path, "holder", holder.String())
	if w.opts.OnWait != nil {
		w.opts.OnWait(holder)
	}
}
