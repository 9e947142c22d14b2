//go:build unix

package proctree

import (
	"cmp"
	"errors"
	"io/fs"
	"math"
	"os"
	"sync"
	"time"

	"github.com/procsafe/procsafe/internal/cmdutil"
	"github.com/procsafe/procsafe/internal/proctable"
)

// A process is one entry of /proc, with what can tie it to a run.
type process struct {
	proctable.Process
	runs    string    // its RunVariable
	outputs [2]string // what stdout and stderr refer to, if it has no RunVariable

	isWatchdog bool
}

// A snapshot is one scan of the process table, indexed so that a run pays only
// for its own processes. It is shared, and never changed.
type snapshot struct {
	byPID    map[int]*process
	byParent map[int][]*process
	byGroup  map[int][]*process
	byTie    map[string][]*process // run id or output
}

// noTies as the start time of a scan reads no environment or descriptor.
const noTies = math.MaxUint64

// A scope lets a scan pass over processes that are older than the leader. They
// cannot be descendants, and are most of the table.
type scope struct {
	since  proctable.Ticks // the start time from which environments and descriptors are read
	cutoff time.Time       // for proctable.WalkSince
}

func takeSnapshot(of scope) (*snapshot, error) {
	s := newSnapshot()
	var unread error
	err := proctable.WalkSince(of.cutoff, func(p proctable.Process) {
		seen := &process{Process: p}
		if p.Start >= of.since && !p.Dead() {
			unread = cmp.Or(unread, seen.readTies())
		}
		s.add(seen)
	})
	return s, cmp.Or(err, unread)
}

func newSnapshot() *snapshot {
	return &snapshot{
		byPID:    make(map[int]*process),
		byParent: make(map[int][]*process),
		byGroup:  make(map[int][]*process),
		byTie:    make(map[string][]*process),
	}
}

func (s *snapshot) add(p *process) {
	s.byPID[p.PID] = p
	s.byParent[p.PPID] = append(s.byParent[p.PPID], p)
	s.byGroup[p.PGID] = append(s.byGroup[p.PGID], p)
	for _, tie := range append(runIDs(p.runs), p.outputs[:]...) {
		if tie != "" {
			s.byTie[tie] = append(s.byTie[tie], p)
		}
	}
}

// readTies leaves out what it may not read, or what hangs.
func (p *process) readTies() error {
	environ, err := proctable.Environ(p.PID)
	closed := errors.Is(err, fs.ErrPermission) || errors.Is(err, proctable.ErrStuck)
	if err != nil && !closed && !errors.Is(err, proctable.ErrGone) {
		return err
	}
	p.isWatchdog = cmdutil.Getenv(environ, WatchdogVariable) != ""
	if p.runs = cmdutil.Getenv(environ, RunVariable); p.runs == "" {
		p.outputs[0], _ = proctable.Descriptor(p.PID, 1)
		p.outputs[1], _ = proctable.Descriptor(p.PID, 2)
	}
	return nil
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
	request.scope.since = min(request.scope.since, of.since)
	if of.cutoff.Before(request.scope.cutoff) {
		request.scope.cutoff = of.cutoff
	}
	s.mu.Unlock()

	if first {
		go s.serve(request)
	}
	if !cmdutil.ClosedWithin(request.done, scanPatience) {
		return nil, os.ErrDeadlineExceeded
	}
	return request.table, request.err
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
