//go:build unix

package proctree

import (
	"maps"
	"os"
	"runtime"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/procsafe/procsafe/internal/cmdutil"
	"github.com/procsafe/procsafe/internal/proctable"
)

// sampleInterval lets a tree that grows by 100 MB a second pass its limit by
// about 50 MB. Each sample reads every process of the machine once.
const sampleInterval = 500 * time.Millisecond

// A meter measures one tree. The sampler's goroutine alone uses its evidence.
type meter struct {
	evidence evidence
	cgroup   *cgroup
	limit    int64
	over     chan struct{} // nil without a limit
	examined int64         // the resident sum at which shared pages were last counted

	mu   sync.Mutex
	peak int64
	cpu  time.Duration
}

// sampler serves all the meters of this process from one reading of /proc. It
// is a timer, so a run that ends before the next sample costs nothing.
var sampler struct {
	mu     sync.Mutex
	meters map[*meter]bool
	timer  *time.Timer // nil while nothing is due or under way
}

func (m *meter) start(e evidence, cgroup *cgroup, limit int64) {
	if runtime.GOOS != "linux" {
		return
	}
	if m.evidence, m.cgroup, m.limit = e, cgroup, limit; limit > 0 {
		m.over = make(chan struct{})
	}
	sampler.mu.Lock()
	defer sampler.mu.Unlock()
	if sampler.meters == nil {
		sampler.meters = map[*meter]bool{}
	}
	sampler.meters[m] = true
	if sampler.timer == nil {
		sampler.timer = time.AfterFunc(sampleInterval, func() { sample(newSnapshot()) })
	}
}

func (m *meter) stop() {
	sampler.mu.Lock()
	defer sampler.mu.Unlock()
	delete(sampler.meters, m) // the timer stays: arming one anew wakes a thread
}

// sample reads the environment only of processes that the last one did not see.
func sample(last *snapshot) {
	sampler.mu.Lock()
	meters := slices.Collect(maps.Keys(sampler.meters))
	if len(meters) == 0 {
		sampler.timer = nil
		sampler.mu.Unlock()
		return
	}
	sampler.mu.Unlock()
	table := newSnapshot()
	_ = proctable.Walk(func(p proctable.Process) { // a part of the table gives a lower bound
		seen := &process{Process: p}
		if old := last.byPID[p.PID]; old != nil && old.Start == p.Start && old.Forked == p.Forked {
			seen.runs = old.runs
		} else if !p.Dead() && p.Resident > 0 {
			_ = seen.readTies()
		}
		table.add(seen)
	})
	for _, m := range meters {
		m.measure(table)
	}
	sampler.mu.Lock()
	defer sampler.mu.Unlock()
	if sampler.timer = nil; len(sampler.meters) > 0 {
		sampler.timer = time.AfterFunc(sampleInterval, func() { sample(table) })
	}
}

func (m *meter) measure(table *snapshot) {
	m.evidence.confined = m.cgroup.members()
	m.evidence.known = m.evidence.members(table)
	var used int64
	var cpu time.Duration
	for _, p := range m.evidence.known {
		used, cpu = used+p.Resident, cpu+p.CPU
	}
	// The sum counts a shared page in each process. Dividing those costs a walk of
	// the page tables, so it is done only where it can change an answer.
	if len(m.evidence.known) > 1 {
		mayBeOver := m.limit > 0 && used > m.limit
		hasGrown := used > m.examined+m.examined/20
		if !mayBeOver && !hasGrown {
			used = 0 // the peak stays as it is
		} else {
			m.examined, used = used, 0
			for _, p := range m.evidence.known {
				used += p.Proportional()
			}
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.limit > 0 && used > m.limit && m.peak <= m.limit {
		close(m.over)
	}
	m.peak, m.cpu = max(m.peak, used), max(m.cpu, cpu)
}

// OverLimit is closed once the tree has used more than Config.MaxMemory.
func (t *Tree) OverLimit() <-chan struct{} { return t.meter.over }

// Usage adds to the samples what the kernel reported with the leader's exit, which
// covers the descendants that were waited for. It follows Release.
func (t *Tree) Usage() (peakMemory int64, cpu time.Duration) {
	t.meter.mu.Lock()
	peakMemory, cpu = t.meter.peak, t.meter.cpu
	t.meter.mu.Unlock()
	if !cmdutil.IsClosed(t.group.reaped) || t.group.state == nil {
		return peakMemory, cpu
	}
	state := t.group.state
	if usage, ok := state.SysUsage().(*syscall.Rusage); ok {
		peakMemory = max(peakMemory, largestProcess(usage, peakMemory > 0))
	}
	return peakMemory, max(cpu, state.UserTime()+state.SystemTime())
}

//nolint:unconvert // the fields have 32 bits on some systems
func largestProcess(usage *syscall.Rusage, sampled bool) int64 {
	if runtime.GOOS == "darwin" {
		return int64(usage.Maxrss) // elsewhere it counts KiB
	}
	// Linux starts a child's figure at the peak of the process that forked it.
	var own syscall.Rusage
	aboveOurs := syscall.Getrusage(syscall.RUSAGE_SELF, &own) == nil && usage.Maxrss > own.Maxrss
	if aboveOurs || runtime.GOOS != "linux" {
		return int64(usage.Maxrss) << 10
	}
	if sampled {
		return 0
	}
	// It can have had no more pages than page faults.
	return min(int64(usage.Maxrss)<<10, int64(usage.Minflt+usage.Majflt)*int64(os.Getpagesize()))
}
