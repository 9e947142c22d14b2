//go:build unix

package proctree

import (
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/procsafe/procsafe/internal/proctable"
)

// Run returns what [Adopt] needs.
func (t *Tree) Run() Run {
	if t.cgroup == nil {
		return Run{ID: t.evidence.id}
	}
	return Run{ID: t.evidence.id, Cgroup: t.cgroup.dir}
}

// Adopt returns the tree of a run that another process is about to start, and whose
// leader will write to outputs.
func Adopt(run Run, leftovers Leftovers, outputs []*os.File) *Tree {
	t := &Tree{
		config: Config{AllLeftovers: leftovers == StopAll}, evidence: evidence{id: run.ID},
		outputs: outputs, began: time.Now(),
	}
	if run.Cgroup != "" {
		t.cgroup = &cgroup{dir: run.Cgroup}
	}
	return t
}

// Follow brings an adopted tree up to date with its runner's.
func (t *Tree) Follow(progress Progress) {
	if t.progress = progress; t.group == nil && progress.Leader != 0 {
		t.group = adoptGroup(progress.Leader) // now, while the pid is surely the leader's
	}
}

// TakeOver does what the runner of an adopted tree would have done next, had it lived.
func (s Stop) TakeOver() {
	t := s.Tree
	defer t.cgroup.remove()
	if t.group == nil {
		t.Follow(Progress{Leader: unnamedLeader(t.evidence.id)})
	}
	if t.group == nil {
		return // nothing was started
	}
	go t.group.watchAdopted()
	if t.progress.Exited {
		<-t.Exited()
		s.Leftovers()
		return
	}
	t.held.keepWritable(t.group.id)
	s.Run(Cancel) // the runner may have died of a signal to every process
}

// unnamedLeader finds a leader that the runner had no time to name, or returns 0.
func unnamedLeader(runID string) int {
	table, _ := takeSnapshot(scope{}) // a part is all that there is to go by
	var oldest *process
	for _, p := range table.byTie[runID] {
		if oldest == nil || p.Start < oldest.Start {
			oldest = p
		}
	}
	if oldest == nil {
		return 0
	}
	return oldest.PGID
}

func adoptGroup(pid int) *group {
	leader, _ := os.FindProcess(pid) // it never fails on Unix
	g := newGroup(leader, pid)
	g.adopted = true
	return g
}

// watchAdopted polls, since the leader is another's child.
func (g *group) watchAdopted() {
	defer close(g.exited)
	for !errors.Is(g.process.Signal(unix.Signal(0)), os.ErrProcessDone) {
		if now, err := proctable.Stat(g.id); err == nil && now.Dead() && proctable.Usable() == nil {
			return
		}
		time.Sleep(maxPoll)
	}
}
