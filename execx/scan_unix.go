//go:build unix

package execx

import (
	"math"
	"sync"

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

// takeSnapshot reads the traces of the processes that started at or after
// since. Older ones cannot be descendants, and are most of the table.
func takeSnapshot(since uint64) (*snapshot, error) {
	s := newSnapshot()
	err := proctable.Walk(func(p proctable.Process) {
		seen := &sighting{Process: p}
		if p.Start >= since && !p.Dead() {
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
	take     func(since uint64) (*snapshot, error)
	scanning sync.Mutex
	mu       sync.Mutex
	next     *scanRequest // has not begun
}

type scanRequest struct {
	since uint64
	done  chan struct{}
	table *snapshot
	err   error
}

var sharedScanner = scanner{take: takeSnapshot}

// scan returns a snapshot that was begun after the call.
func (s *scanner) scan(since uint64) (*snapshot, error) {
	s.mu.Lock()
	request, first := s.next, s.next == nil
	if first {
		request = &scanRequest{since: since, done: make(chan struct{})}
		s.next = request
	}
	request.since = min(request.since, since)
	s.mu.Unlock()

	if first {
		s.scanning.Lock()
		s.mu.Lock()
		s.next = nil
		s.mu.Unlock()
		request.table, request.err = s.take(request.since)
		s.scanning.Unlock()
		close(request.done)
	}
	<-request.done
	return request.table, request.err
}
