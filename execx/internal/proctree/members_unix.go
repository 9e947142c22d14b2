//go:build unix

package proctree

import "github.com/procsafe/procsafe/internal/proctable"

// ownRun is the nested runs of a member that is in none.
const ownRun = ""

// A member is a process of the run.
type member struct {
	proctable.Process
	nested     string // the runs inside ours that it belongs to, as in RunVariable
	isWatchdog bool   // of a nested run
}

// evidence is what ties processes to one run.
type evidence struct {
	id        string
	leader    int             // 0 once it is reaped
	group     int             // 0 once the id may have been reused
	since     proctable.Ticks // when the leader started
	pipes     []string        // the run's own output pipes
	confined  []int           // in the run's cgroup
	known     map[int]member
	groupOnly bool // what has left the group is spared
}

// members judges which processes of table belong to the run, dead or alive.
func (e evidence) members(table *snapshot) map[int]member {
	found := make(map[int]member)
	var add func(p *process, nested string)
	add = func(p *process, nested string) {
		if _, seen := found[p.PID]; seen {
			return
		}
		if p.runs != "" {
			nested = nestedRuns(p.runs, e.id)
		}
		found[p.PID] = member{Process: p.Process, nested: nested, isWatchdog: p.isWatchdog}
		for _, relative := range e.relatives(table, p) {
			add(relative, nested)
		}
	}
	for _, p := range e.roots(table) {
		nested := ownRun
		if old, ok := e.known[p.PID]; ok && old.Start == p.Start {
			nested = old.nested
		}
		add(p, nested)
	}
	return found
}

// roots returns the processes that belong to the run on their own evidence.
func (e evidence) roots(table *snapshot) []*process {
	var roots []*process
	if e.group != 0 {
		roots = append(roots, table.byGroup[e.group]...)
	}
	if e.groupOnly {
		return roots
	}
	for _, pid := range append([]int{e.leader}, e.confined...) {
		if p := table.byPID[pid]; p != nil {
			roots = append(roots, p)
		}
	}
	for pid, old := range e.known {
		if p := table.byPID[pid]; p != nil && p.Start == old.Start {
			roots = append(roots, p)
		}
	}
	for _, tie := range append([]string{e.id}, e.pipes...) {
		for _, p := range table.byTie[tie] {
			if p.Start >= e.since {
				roots = append(roots, p)
			}
		}
	}
	return roots
}

// relatives returns the processes that belong to the run because p does.
func (e evidence) relatives(table *snapshot, p *process) []*process {
	if e.groupOnly {
		return nil
	}
	var relatives []*process
	// A scan is not atomic: an older process is tied to an earlier owner of the pid.
	for _, tied := range [][]*process{table.byParent[p.PID], table.byGroup[p.PID]} {
		for _, other := range tied {
			if other.Start >= p.Start {
				relatives = append(relatives, other)
			}
		}
	}
	// The middle process of a double fork is a zombie, which shows no environment.
	founder := table.byPID[p.SID]
	if p.SID == p.PGID && founder != nil && founder.Dead() && founder.Start >= e.since {
		relatives = append(relatives, founder)
	}
	return relatives
}

// supervisors returns the living members that supervise the nested run of m.
func (e evidence) supervisors(m member) []member {
	var supervisors []member
	for _, pid := range supervisorsOf(m.nested) {
		if supervisor, ok := e.known[pid]; ok && !supervisor.Dead() && supervisor.nested != m.nested {
			supervisors = append(supervisors, supervisor)
		}
	}
	return supervisors
}

// isSupervised reports whether m is another runner's, or its watchdog's, to signal.
func (e evidence) isSupervised(m member) bool { return len(e.supervisors(m)) > 0 }
