//go:build unix

package execx

import (
	"math"
	"os"
	"sync"
	"time"

	"github.com/procsafe/procsafe/internal/proctable"
)

// A sighting is a process with the traces that can tie it to a run.
type sighting struct {
	proctable.Process
	marker  string
	outputs [2]string // what stdout and stderr refer to, if it has no marker
}

// A snapshot is one scan of the process table, indexed so that a run pays only
// for its own processes. It is shared, and never changed.
type snapshot struct {
	byPID    map[int]*sighting
	byParent map[int][]*sighting
	byGroup  map[int][]*sighting
	byTrace  map[string][]*sighting // run id or output
}

// noTraces as the start time of a scan reads no process's traces.
const noTraces = math.MaxUint64

// A scope lets a scan pass over processes that are older than the leader. They
// cannot be descendants, and are most of the table.
type scope struct {
	since   uint64    // the start time from which traces are read
	horizon time.Time // for proctable.WalkSince
}

func (s *scope) include(other scope) {
	s.since = min(s.since, other.since)
	if other.horizon.Before(s.horizon) {
		s.horizon = other.horizon
	}
}

func takeSnapshot(of scope) (*snapshot, error) {
	s := newSnapshot()
	err := proctable.WalkSince(of.horizon, func(p proctable.Process) {
		seen := &sighting{Process: p}
		if p.Start >= of.since && !p.Dead() {
			seen.readTraces()
		}
		s.add(seen)
	})
	return s, err
}

func newSnapshot() *snapshot {
	return &snapshot{
		byPID:    make(map[int]*sighting),
		byParent: make(map[int][]*sighting),
		byGroup:  make(map[int][]*sighting),
		byTrace:  make(map[string][]*sighting),
	}
}

func (s *snapshot) add(p *sighting) {
	s.byPID[p.PID] = p
	s.byParent[p.PPID] = append(s.byParent[p.PPID], p)
	s.byGroup[p.PGID] = append(s.byGroup[p.PGID], p)
	for _, trace := range append(runIDs(p.marker), p.outputs[:]...) {
		if trace != "" {
			s.byTrace[trace] = append(s.byTrace[trace], p)
		}
	}
}

// readTraces leaves out what it may not read.
func (p *sighting) readTraces() {
	environ, _ := proctable.Environ(p.PID)
	if p.marker = markerOf(environ); p.marker == "" {
		p.outputs[0], _ = proctable.Descriptor(p.PID, 1)
		p.outputs[1], _ = proctable.Descriptor(p.PID, 2)
	}
}

// A scanner lets the runs that stop together share their scans, which would
// otherwise cost the square of their number.
type scanner struct {
	take     func(scope) (*snapshot, error)
	scanning sync.Mutex
	mu       sync.Mutex
	next     *scanRequest // has not begun
	began    time.Time    // of the scan under way, if there is one
}

type scanRequest struct {
	scope scope
	done  chan struct{}
	table *snapshot
	err   error
}

// scanPatience keeps a stop bounded: reading the environment of a process that
// hangs in the kernel, whoever's it is, hangs too.
const scanPatience = 10 * time.Second

var sharedScanner = scanner{take: takeSnapshot}

// scan returns a snapshot that was begun after the call.
func (s *scanner) scan(of scope) (*snapshot, error) {
	s.mu.Lock()
	if !s.began.IsZero() && time.Since(s.began) > scanPatience {
		s.mu.Unlock()
		return nil, os.ErrDeadlineExceeded // or every poll of every stop would wait anew
	}
	request, first := s.next, s.next == nil
	if first {
		request = &scanRequest{scope: of, done: make(chan struct{})}
		s.next = request
	}
	request.scope.include(of)
	s.mu.Unlock()

	if first {
		go s.serve(request)
	}
	select {
	case <-request.done:
		return request.table, request.err
	case <-time.After(scanPatience):
		return nil, os.ErrDeadlineExceeded
	}
}

func (s *scanner) serve(request *scanRequest) {
	defer close(request.done)
	s.scanning.Lock()
	defer s.scanning.Unlock()
	s.mu.Lock()
	s.next, s.began = nil, time.Now()
	s.mu.Unlock()
	request.table, request.err = s.take(request.scope)
	s.mu.Lock()
	s.began = time.Time{}
	s.mu.Unlock()
}
