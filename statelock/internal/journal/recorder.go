package journal

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"path/filepath"
	"sync"
	"time"

	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/lockfile"
	"github.com/procsafe/procsafe/statelock/internal/tooltext"
)

const (
	// writePatience is how long output is held back for its events to be written. A healthy disk
	// takes microseconds, and one that has run out of it is not waited for again.
	writePatience = 50 * time.Millisecond

	// flushInterval is what a power cut can lose. A kill loses nothing that was written.
	flushInterval = 100 * time.Millisecond

	closePatience = 2 * time.Second
)

// A lineLog is a [disk.Log].
type lineLog interface {
	Add(line []byte) error
	Flush() error
	Close() error
}

// A Recorder writes the events of a running apply. It does so beside the apply, which a disk that is
// full or hangs must neither stop nor slow. A nil Recorder records nothing.
type Recorder struct {
	log     lineLog
	objects map[string]string
	onWrite func()                // see [ApplyStart]
	finish  func(keep bool) error // once the log is closed

	mu      sync.Mutex
	queued  []byte
	written chan struct{} // closed once queued has been written
	behind  bool          // a write has outlasted writePatience
	err     error

	wake, dirty, stop, stopped chan struct{}
}

// An ApplyStart is what is known before an apply starts.
type ApplyStart struct {
	Origin  Origin
	Imports []string          // see [Apply]
	Planned []tooltext.Event  // by a saved plan
	Objects map[string]string // the fingerprints of the state's, by address

	// OnWrite is called after new events have been written, and before their lines are passed on.
	OnWrite func()
}

// RecordApply starts the record of a run.
func (s *State) RecordApply(ctx context.Context, run Run, start ApplyStart) (*Recorder, error) {
	j, id := s.journal, ApplyID(run.ID)
	if err := disk.MkdirPrivate(j.appliesDir()); err != nil {
		return nil, err
	}
	lock, err := lockfile.Acquire(ctx, j.applyLock(id), lockfile.Options{NoWait: true})
	if err != nil {
		return nil, err
	}
	finish := func(keep bool) (err error) {
		if !keep {
			err = disk.Remove(j.applyPath(id))
		}
		return errors.Join(err, lock.Remove())
	}
	log, err := disk.OpenLog(j.applyPath(id))
	if err != nil {
		return nil, errors.Join(err, finish(false))
	}
	header := applyHeader{Version, filepath.Base(s.dir), cut(s.key), run.Started, start.Imports, start.Origin}
	lines, _ := json.Marshal(header) // it has plain fields
	for _, event := range start.Planned {
		lines = appendEvent(lines, event, start.Objects)
	}
	if err := log.Add(lines); err != nil {
		return nil, errors.Join(err, log.Close(), finish(false))
	}
	recorder := newRecorder(log, finish)
	recorder.objects, recorder.onWrite = start.Objects, start.OnWrite
	return recorder, nil
}

func newRecorder(log lineLog, finish func(keep bool) error) *Recorder {
	r := &Recorder{
		log: log, finish: finish, written: make(chan struct{}),
		wake: make(chan struct{}, 1), dirty: make(chan struct{}, 1), stop: make(chan struct{}), stopped: make(chan struct{}),
	}
	nudge(r.dirty)
	go func() {
		defer close(r.stopped)
		var flusher sync.WaitGroup
		flusher.Go(r.flushAll)
		r.writeAll()
		flusher.Wait()
	}()
	return r
}

func appendEvent(lines []byte, event tooltext.Event, objects map[string]string) []byte {
	if event.From == event.Address {
		event.From = ""
	}
	event.Was = objects[cmp.Or(event.From, event.Address)]
	line, _ := json.Marshal(event) // it has only strings
	if len(lines) > 0 {
		lines = append(lines, '\n')
	}
	return append(lines, line...)
}

func nudge(signal chan<- struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}

// Add queues an event, and never waits for the disk.
func (r *Recorder) Add(event tooltext.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.queued = appendEvent(r.queued, event, r.objects)
}

// Write has the queued events written. Call it before their lines are passed on, so that what a person has
// seen is on record.
func (r *Recorder) Write() {
	if r == nil {
		return
	}
	r.mu.Lock()
	written, isEmpty, behind := r.written, len(r.queued) == 0, r.behind
	r.mu.Unlock()
	if isEmpty {
		return
	}
	if r.onWrite != nil {
		defer r.onWrite()
	}
	if nudge(r.wake); behind {
		return
	}
	select {
	case <-written:
	case <-time.After(writePatience):
		r.mu.Lock()
		defer r.mu.Unlock()
		r.behind = true
	}
}

func (r *Recorder) writeAll() {
	for last := false; !last; {
		select {
		case <-r.wake:
		case <-r.stop:
			last = true
		}
		r.mu.Lock()
		lines, written := r.queued, r.written
		r.queued, r.written = nil, make(chan struct{})
		r.mu.Unlock()
		if len(lines) > 0 {
			r.noteError(r.log.Add(lines))
			nudge(r.dirty)
		}
		close(written)
	}
}

func (r *Recorder) flushAll() {
	for {
		select {
		case <-r.stop:
			return
		case <-r.dirty:
		}
		r.noteError(r.log.Flush())
		select {
		case <-r.stop:
		case <-time.After(flushInterval):
		}
	}
}

func (r *Recorder) noteError(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.err == nil {
		r.err = err
	}
}

// Close ends the record, and deletes it unless keep is set. The error says that it may lack events, or
// may still be there.
func (r *Recorder) Close(keep bool) error {
	if r == nil {
		return nil
	}
	close(r.stop)
	done := make(chan error, 1)
	go func() {
		if <-r.stopped; keep {
			r.noteError(r.log.Flush())
		}
		done <- errors.Join(r.err, r.log.Close(), r.finish(keep))
	}()
	select {
	case err := <-done:
		return err
	case <-time.After(closePatience):
		return errors.New("the journal's disk does not answer")
	}
}
