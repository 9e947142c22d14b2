package journal

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"sync"
	"time"

	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/lockfile"
	"github.com/procsafe/procsafe/statelock/internal/pace"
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

	backlog *pace.Backlog
	dirty   pace.Signal
	stop    context.CancelFunc
	tasks   sync.WaitGroup

	writeErr, flushErr error // the first of each; may be read once the tasks have ended

	mu     sync.Mutex
	queued []byte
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
	header := applyHeader{Version, s.Name(), cut(s.key), run.Started, start.Imports, start.Origin}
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
	running, stop := context.WithCancel(context.Background())
	r := &Recorder{log: log, finish: finish, backlog: pace.NewBacklog(), dirty: pace.NewSignal(), stop: stop}
	r.dirty.Send()
	r.tasks.Go(func() {
		for r.backlog.Await(running, pace.Forever) {
			r.writeQueued()
		}
		r.writeQueued()
	})
	r.tasks.Go(func() { // apart, so that a slow flush delays no write
		for r.dirty.Await(running, pace.Forever) {
			r.flushErr = cmp.Or(r.flushErr, r.log.Flush())
			pace.Sleep(running, flushInterval)
		}
	})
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
	isEmpty := len(r.queued) == 0
	r.mu.Unlock()
	if isEmpty {
		return
	}
	if r.backlog.Drain(writePatience); r.onWrite != nil {
		r.onWrite()
	}
}

func (r *Recorder) writeQueued() {
	defer r.backlog.Take()()
	r.mu.Lock()
	lines := r.queued
	r.queued = nil
	r.mu.Unlock()
	if len(lines) > 0 {
		r.writeErr = cmp.Or(r.writeErr, r.log.Add(lines))
		r.dirty.Send()
	}
}

// Close ends the record, and deletes it unless keep is set. The error says that it may lack events, or
// may still be there.
func (r *Recorder) Close(keep bool) error {
	if r == nil {
		return nil
	}
	r.stop()
	ctx, cancel := context.WithTimeoutCause(context.Background(), closePatience, errors.New("the journal's disk does not answer"))
	defer cancel()
	_, err := pace.Call(ctx, func() (none struct{}, _ error) {
		if r.tasks.Wait(); keep {
			r.flushErr = cmp.Or(r.flushErr, r.log.Flush())
		}
		return none, errors.Join(cmp.Or(r.writeErr, r.flushErr), r.log.Close(), r.finish(keep))
	})
	return err
}
