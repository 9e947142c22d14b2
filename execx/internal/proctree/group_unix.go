//go:build unix

package proctree

import (
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/procsafe/procsafe/internal/cmdutil"
)

// A group is the leader and its process group. Their id cannot be reused while
// the leader is unreaped, so it is reaped as late as possible.
type group struct {
	id      int
	process *os.Process
	handle  pidfd
	exited  chan struct{}
	retired bool // the id may be someone else's
	adopted bool // the leader is another's child

	reapOnce sync.Once
	reaped   chan struct{}
	state    *os.ProcessState
	err      error
}

func newGroup(leader *os.Process, pid int) *group {
	return &group{
		id:      pid,
		process: leader,
		handle:  openPidfd(pid),
		exited:  make(chan struct{}),
		reaped:  make(chan struct{}),
	}
}

// watch closes g.exited when the leader exits.
func (g *group) watch() {
	if g.handle.exitsSoon() {
		close(g.exited)
		return
	}
	go func() {
		defer close(g.exited)
		if !g.handle.awaitExit(g.id) {
			g.reap()
		}
	}()
}

func (g *group) reap() {
	if g.adopted && !errors.Is(g.process.Signal(unix.Signal(0)), os.ErrProcessDone) {
		return // its new parent has yet to
	}
	g.reapOnce.Do(func() {
		if !g.adopted {
			g.state, g.err = g.process.Wait()
		}
		close(g.reaped)
	})
}

// signal sends sig to the group, unless its id may have been reused.
func (g *group) signal(sig syscall.Signal) error {
	if g.retired {
		return unix.ESRCH
	}
	err := g.handle.signalGroup(sig)
	if errors.Is(err, errors.ErrUnsupported) {
		// An id stays taken while its group has a member. So if a process has
		// the id of our reaped leader, our group has ended.
		if cmdutil.IsClosed(g.reaped) && !errors.Is(unix.Kill(g.id, 0), unix.ESRCH) {
			err = unix.ESRCH
		} else {
			err = unix.Kill(-g.id, sig)
		}
	}
	g.retired = errors.Is(err, unix.ESRCH) && cmdutil.IsClosed(g.reaped)
	return err
}

// exists reports whether the group has a member, which may be a zombie.
func (g *group) exists() bool { return !errors.Is(g.signal(0), unix.ESRCH) }

// leaderLeft reports whether the leader has joined another group.
func (g *group) leaderLeft() bool {
	if cmdutil.IsClosed(g.exited) {
		return false
	}
	id, err := unix.Getpgid(g.id)
	return err == nil && id != g.id
}

// reapOrphans collects the dead members that this process has inherited, as
// PID 1 does. The leader must have been reaped.
func (g *group) reapOrphans() {
	for g.exists() {
		if pid, _ := unix.Wait4(-g.id, nil, unix.WNOHANG, nil); pid <= 0 {
			return
		}
	}
}

// release returns the leader's exit status. One that is still running is
// reaped whenever it ends.
func (g *group) release() (*os.ProcessState, error) {
	if !cmdutil.IsClosed(g.exited) {
		go func() {
			<-g.exited
			g.reap()
			g.handle.close()
		}()
		return nil, errors.New("the command has outlived SIGKILL")
	}
	g.reap()
	g.handle.close()
	return g.state, g.err
}

// groupAttributes returns the caller's attributes, plus a new process group.
func groupAttributes(callers *syscall.SysProcAttr, session bool) (*syscall.SysProcAttr, error) {
	var attr syscall.SysProcAttr
	if callers != nil {
		attr = *callers
	}
	if attr.Pgid != 0 {
		return nil, errors.New("execx: SysProcAttr.Pgid is set, but a run needs a process group of its own: leave it zero")
	}
	// A session of its own takes the run out of job control. That would freeze
	// it with SIGTTIN at a prompt on our terminal, and, if a member is stopped
	// when this process dies, send it SIGHUP ahead of the watchdog's signal.
	if !attr.Setpgid && !attr.Foreground && !attr.Noctty && (session || hasTerminal()) {
		attr.Setsid = true
	}
	attr.Setpgid = !attr.Setsid
	return &attr, nil
}

// noTerminal saves later runs a system call: a process rarely gains a terminal.
var noTerminal atomic.Bool

// hasTerminal says yes if it cannot tell, since a session does no harm.
func hasTerminal() bool {
	if noTerminal.Load() {
		return false
	}
	fd, err := unix.Open("/dev/tty", unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err == nil {
		_ = unix.Close(fd)
	}
	has := err == nil || errors.Is(err, unix.EMFILE) || errors.Is(err, unix.ENFILE)
	noTerminal.Store(!has)
	return has
}
