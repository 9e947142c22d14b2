//go:build unix

package proctree

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/procsafe/procsafe/internal/cmdutil"
	"github.com/procsafe/procsafe/internal/proctable"
)

const (
	// scanInterval spaces out the scans of a long grace, which look for
	// descendants while their parents still link to them.
	scanInterval = time.Second
	// scanPatience keeps a stop bounded, however many processes hang in the kernel.
	scanPatience = 10 * time.Second
	// A scan that fails, as for lack of descriptors, is tried again for so long
	// before the stop goes on without it.
	readPatience = 250 * time.Millisecond
	readRetry    = 5 * time.Millisecond
)

// A Tree is the process group, and whatever else /proc ties to the run.
type Tree struct {
	reporter
	config   Config
	group    *group
	evidence evidence
	outputs  []*os.File
	began    time.Time
	cgroup   *cgroup // nil without Config.Cgroup
	meter    meter
	held     heldPipes
	released chan struct{} // ends the thread that a Pdeathsig is tied to

	living      []member // at the last scan
	groupZombie bool     // it saw a dead member of the group
	scanned     time.Time
	inspected   time.Time // when the last cast was made
	unread      bool      // the last scan has failed, though there is a /proc
}

// New makes cmd start a process group.
func New(cmd *exec.Cmd, config Config) (*Tree, error) {
	if config.AllLeftovers && runtime.GOOS != "linux" {
		return nil, fmt.Errorf("execx: StopAll needs Linux: %w", errors.ErrUnsupported)
	}
	attr, err := groupAttributes(cmd.SysProcAttr, config.Session)
	if err != nil {
		return nil, err
	}
	if config.MaxMemory > 0 {
		if err := proctable.Usable(); err != nil {
			return nil, fmt.Errorf("execx: Options.MaxMemory needs Linux's /proc: %w", err)
		}
	}
	cmd.SysProcAttr = attr
	t := &Tree{config: config, evidence: evidence{id: rand.Text()}, began: time.Now()}
	if config.Cgroup != "" {
		if t.cgroup, err = newCgroup(config.Cgroup, "procsafe-"+t.evidence.id, attr); err != nil {
			return nil, fmt.Errorf("execx: cannot use Options.Cgroup: %w", err)
		}
	}
	return t, nil
}

// Start starts cmd. The kernel sends a Pdeathsig when the starting thread ends,
// which Go may let happen at any time, so such a command gets a thread of its own.
func (t *Tree) Start(cmd *exec.Cmd) error {
	if !hasDeathSignal(cmd.SysProcAttr) {
		return cmd.Start()
	}
	started, released := make(chan error), make(chan struct{})
	go func() {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		if started <- err; err == nil {
			<-released
		}
	}()
	t.released = released
	return <-started
}

// Abandon undoes New, for a command that has not started. t may be nil.
func (t *Tree) Abandon() {
	if t != nil {
		t.cgroup.remove()
	}
}

// Attach takes charge of the started leader, which writes to the given pipes.
func (t *Tree) Attach(leader *os.Process, outputs []*os.File) error {
	t.group, t.outputs = newGroup(leader, leader.Pid), outputs
	t.progress.Leader = leader.Pid
	t.report()
	t.meter.start(evidence{id: t.evidence.id, leader: leader.Pid, group: leader.Pid}, t.cgroup, t.config.MaxMemory)
	return nil
}

// Watch makes Exited work. It may block for a few milliseconds.
func (t *Tree) Watch() { t.group.watch() }

// Exited is closed when the leader has exited.
func (t *Tree) Exited() <-chan struct{} { return t.group.exited }

// Release lets go of the tree and returns the leader's exit status.
func (t *Tree) Release() (*os.ProcessState, error) {
	t.meter.stop()
	t.held.letEnd()
	state, err := t.group.release()
	t.cgroup.remove()
	if t.released != nil {
		close(t.released)
	}
	return state, err
}

// WritesTo reports whether a member has one of the files as stdout or stderr.
func (t *Tree) WritesTo(files []fs.FileInfo) bool {
	if len(files) == 0 {
		return false
	}
	if proctable.Usable() != nil {
		return t.Alive()
	}
	writes := func(m member) bool {
		return slices.ContainsFunc([]string{"fd/1", "fd/2"}, func(fd string) bool {
			open, err := os.Stat(proctable.Path(m.PID, fd))
			isOpen := func(file fs.FileInfo) bool { return os.SameFile(file, open) }
			return err == nil && slices.ContainsFunc(files, isOpen)
		})
	}
	if !slices.ContainsFunc(t.living, writes) {
		t.Scan()
	}
	return slices.ContainsFunc(t.living, writes)
}

// NarrowToLeftovers narrows the tree to what is stopped after a normal exit.
func (t *Tree) NarrowToLeftovers() { t.evidence.groupOnly = !t.config.AllLeftovers }

// endedInOrder reports whether a leader that has been reaped has seen to its tools
// and providers. One that was killed leaves them running, and so may a wrapper.
func (t *Tree) endedInOrder() bool {
	const lastOwnCode = 128 // a shell reports a signal above it
	if state := t.group.state; state != nil && (!state.Exited() || state.ExitCode() > lastOwnCode) {
		return false
	}
	return !t.cast().has(func(a *actor) bool { return a.isTool || a.isProvider() })
}

// Alive reports whether any process of the tree still runs. It scans only when
// nothing cheaper can tell.
func (t *Tree) Alive() bool {
	exited := cmdutil.IsClosed(t.group.exited)
	if exited && t.evidence.groupOnly && !t.groupRemains() {
		return false
	}
	stale := time.Since(t.scanned) > scanInterval || t.unread || t.supervisorDied()
	// The last of those that we know may have left a child.
	knownHaveEnded := func() bool { return len(t.living) > 0 && !slices.ContainsFunc(t.living, t.stillRuns) }
	if stale || exited && knownHaveEnded() {
		t.Scan()
	}
	if !exited || len(t.living) > 0 {
		return true
	}
	if len(t.cgroup.members()) > 0 {
		t.Scan()
		return true
	}
	if !t.groupRemains() {
		return false
	}
	// The group has members that the scan did not show as living: zombies
	// that await another parent, or processes that /proc hides.
	if !t.groupZombie {
		t.Scan()
	}
	return len(t.living) > 0 || !t.groupZombie && t.group.exists()
}

// groupRemains reaps the leader, which would count as a member, and reports
// whether the group has another.
func (t *Tree) groupRemains() bool {
	t.group.reap()
	t.group.reapOrphans()
	return t.group.exists()
}

func (t *Tree) stillRuns(m member) bool {
	now, same := m.Reread()
	return same && !now.Dead() && (!t.evidence.groupOnly || now.PGID == t.group.id)
}

// Busy reports whether a member is doing something other than waiting.
func (t *Tree) Busy() bool {
	busy := slices.ContainsFunc(t.living, func(m member) bool {
		now, same := m.Reread()
		return same && now.Busy()
	})
	if busy {
		return true
	}
	t.Scan() // it may be one that has started since
	return slices.ContainsFunc(t.living, member.Busy)
}

// Scan finds the members anew. Without /proc it finds none.
func (t *Tree) Scan() {
	if t.scanned.IsZero() {
		t.gatherEvidence()
	}
	of := scope{since: t.evidence.since}
	if !cmdutil.IsClosed(t.group.reaped) {
		of.cutoff = proctable.Cutoff(t.group.id, t.began)
	}
	began := time.Now()
	table, err := sharedScanner.scan(of)
	for !t.unread && mayPass(err) && time.Since(began) < readPatience {
		time.Sleep(readRetry)
		table, err = sharedScanner.scan(of)
	}
	t.scanned, t.unread = time.Now(), mayPass(err)
	if err != nil {
		t.living = slices.DeleteFunc(t.living, func(m member) bool { return !t.stillRuns(m) })
		return
	}
	if cmdutil.IsClosed(t.group.reaped) {
		t.evidence.leader = 0
		if !t.group.exists() {
			t.evidence.group = 0
		}
	}
	t.evidence.confined = t.cgroup.members()
	t.evidence.known = t.evidence.members(table)
	t.living, t.groupZombie = t.living[:0], false
	for _, m := range t.evidence.known {
		switch {
		case !m.Dead():
			t.living = append(t.living, m)
		case m.PID == t.group.id && !t.group.adopted: // reaping it here would lose its exit status
		case !reapIfInherited(m) && m.PGID == t.group.id:
			t.groupZombie = true
		}
	}
}

// mayPass tells a scan that has failed, and may succeed later, from a system without /proc.
func mayPass(err error) bool { return err != nil && !errors.Is(err, errors.ErrUnsupported) }

// Unsure reports whether members outside the group may have gone unseen.
func (t *Tree) Unsure() bool { return t.unread && !t.evidence.groupOnly }

func (t *Tree) gatherEvidence() {
	e := &t.evidence
	e.leader, e.group, e.since = t.group.id, t.group.id, noTies
	for _, pipe := range t.outputs {
		if info, err := pipe.Stat(); err == nil {
			e.pipes = append(e.pipes, fmt.Sprintf("pipe:[%d]", info.Sys().(*syscall.Stat_t).Ino))
		}
	}
	if !e.groupOnly {
		// If /proc hides the leader, the zero start time rules no process out.
		leader, _ := proctable.Stat(t.group.id)
		e.since = leader.Start
	}
}

// reapIfInherited collects a zombie that has become a child of this process,
// as orphans do when it is PID 1.
func reapIfInherited(m member) bool {
	now, err := m.Refresh()
	if err != nil || now.PPID != os.Getpid() {
		return errors.Is(err, proctable.ErrGone)
	}
	pid, _ := unix.Wait4(m.PID, nil, unix.WNOHANG, nil)
	return pid == m.PID
}
