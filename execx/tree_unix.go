//go:build unix

package execx

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/procsafe/procsafe/internal/proctable"
)

// surveyInterval spaces out the scans of a long grace, which look for
// descendants while their parents still link to them.
const surveyInterval = time.Second

// A tree is the process group, and whatever else /proc ties to the run.
type tree struct {
	group    *group
	evidence evidence
	outputs  []*output
	began    time.Time

	living      []member // at the last survey
	groupZombie bool     // it saw a dead member of the group
	surveyed    time.Time

	leftovers bool            // the leader has exited by itself
	signal    syscall.Signal  // the first signal, once all were asked
	asked     map[string]bool // which of our own run ("") and the nested ones had it
}

func newTree(cmd *exec.Cmd, opts Options) (*tree, error) {
	if opts.Leftovers == StopAll && runtime.GOOS != "linux" {
		return nil, fmt.Errorf("execx: StopAll needs Linux: %w", errors.ErrUnsupported)
	}
	attr, err := groupAttributes(cmd.SysProcAttr, opts.Watchdog)
	if err != nil {
		return nil, err
	}
	cmd.SysProcAttr = attr
	return &tree{evidence: evidence{id: rand.Text()}, began: time.Now()}, nil
}

// mark adds the run's marker to the environment of cmd.
func (t *tree) mark(cmd *exec.Cmd, dog *watchdog) {
	env := slices.Clip(cmd.Env)
	if env == nil && cmd.Dir == "" {
		env = os.Environ() // Cmd.Environ would only repeat the work of Start
	} else if env == nil {
		env = cmd.Environ() // with PWD
	}
	cmd.Env = append(env, markerVariable+"="+newMarker(t.evidence.id, dog))
}

func (t *tree) attach(leader *os.Process, s *streams) error {
	t.group, t.outputs = newGroup(leader), s.outputs
	return nil
}

// watch makes exited work. It may block for a few milliseconds.
func (t *tree) watch() { t.group.watch() }

// exited is closed when the leader has exited.
func (t *tree) exited() <-chan struct{} { return t.group.exited }

// release lets go of the tree and returns the leader's exit status.
func (t *tree) release() (*os.ProcessState, error) { return t.group.release() }

// keepToLeftovers narrows the tree to what mode stops after a normal exit.
func (t *tree) keepToLeftovers(mode Leftovers) {
	t.leftovers, t.evidence.groupOnly = true, mode == StopGroup
}

// alive reports whether any process of the tree still runs. It scans only when
// nothing cheaper can tell.
func (t *tree) alive() bool {
	exited := isClosed(t.group.exited)
	if exited && t.evidence.groupOnly && !t.groupRemains() {
		return false
	}
	if time.Since(t.surveyed) > surveyInterval || t.keeperDied() {
		t.survey()
	} else if exited && len(t.living) > 0 && !slices.ContainsFunc(t.living, t.stillRuns) {
		t.survey()
	}
	if !exited || len(t.living) > 0 {
		return true
	}
	if !t.groupRemains() {
		return false
	}
	// The group has members that the survey did not show as living: zombies
	// that await another parent, or processes that /proc hides.
	if !t.groupZombie {
		t.survey()
	}
	return len(t.living) > 0 || !t.groupZombie && t.group.exists()
}

// groupRemains reaps the leader, which would count as a member, and reports
// whether the group has another.
func (t *tree) groupRemains() bool {
	t.group.reap()
	t.group.reapOrphans()
	return t.group.exists()
}

func (t *tree) stillRuns(m member) bool {
	now, same := m.Reread()
	return same && !now.Dead() && (!t.evidence.groupOnly || now.PGID == t.group.id)
}

// busy reports whether a member is doing something other than waiting.
func (t *tree) busy() bool {
	busy := slices.ContainsFunc(t.living, func(m member) bool {
		now, same := m.Reread()
		return same && now.Busy()
	})
	if busy {
		return true
	}
	t.survey() // it may be one that has started since
	return slices.ContainsFunc(t.living, member.Busy)
}

// survey finds the members anew. Without /proc it finds none.
func (t *tree) survey() {
	if t.surveyed.IsZero() {
		t.gatherEvidence()
	}
	of := scope{since: t.evidence.since}
	if !isClosed(t.group.reaped) {
		of.horizon = proctable.Horizon(t.group.id, t.began)
	}
	table, err := sharedScanner.scan(of)
	t.surveyed = time.Now()
	if err != nil {
		t.living = slices.DeleteFunc(t.living, func(m member) bool { return !t.stillRuns(m) })
		return
	}
	if isClosed(t.group.reaped) {
		t.evidence.leader = 0
		if !t.group.exists() {
			t.evidence.group = 0
		}
	}
	t.evidence.known = t.evidence.members(table)
	t.living, t.groupZombie = t.living[:0], false
	for _, m := range t.evidence.known {
		if !m.Dead() {
			t.living = append(t.living, m)
		} else if m.PID != t.group.id && !reapIfInherited(m) && m.PGID == t.group.id {
			t.groupZombie = true
		}
	}
	if t.asked != nil {
		t.askStrays()
	}
}

func (t *tree) gatherEvidence() {
	e := &t.evidence
	e.leader, e.group, e.since = t.group.id, t.group.id, noTraces
	if e.groupOnly {
		return
	}
	// If /proc hides the leader, the zero start time rules no process out.
	leader, _ := proctable.Stat(t.group.id)
	e.since = leader.Start
	for _, o := range t.outputs {
		if info, err := o.pipe.Stat(); err == nil {
			e.pipes = append(e.pipes, fmt.Sprintf("pipe:[%d]", info.Sys().(*syscall.Stat_t).Ino))
		}
	}
}

// reapIfInherited collects a zombie that has become a child of this process,
// as orphans do when it is PID 1.
func reapIfInherited(m member) bool {
	now, same := m.Reread()
	if !same || now.PPID != os.Getpid() {
		return !same
	}
	pid, _ := unix.Wait4(m.PID, nil, unix.WNOHANG, nil)
	return pid == m.PID
}
