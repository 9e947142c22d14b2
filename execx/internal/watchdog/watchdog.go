// Package watchdog stops a run when its runner dies.
//
// The watchdog is a shell, since a library has no program of its own to run. It
// reads events from a pipe, whose end tells it that the runner is gone. Pdeathsig
// cannot serve: it reaches the leader alone, and never escalates.
package watchdog

import (
	"fmt"
	"io"
	"os/exec"
	"syscall"
	"time"
)

// Config says which run to stop, and how.
type Config struct {
	RunID     string
	Cgroup    string // the run's own, or ""
	Signal    syscall.Signal
	Target    int           // an execx.Target
	Leftovers int           // an execx.Leftovers
	Grace     time.Duration // negative: never SIGKILL
}

// An Event is what the watchdog must know to take over a stop that has begun.
type Event string

// The steps of a stop. A proctree.Step is one too.
const (
	LeaderExited Event = "exited"
	AskedLeader  Event = "asked leader"
	AskedTree    Event = "asked tree"
	Killing      Event = "killing"
)

// Started is the event that names the leader.
func Started(pid int) Event { return Event(fmt.Sprint("started ", pid)) }

// A Watchdog is a running shell. A nil one does nothing.
type Watchdog struct {
	cmd   *exec.Cmd
	input io.Writer
}

// Pid returns the shell's process id, or 0.
func (w *Watchdog) Pid() int {
	if w == nil {
		return 0
	}
	return w.cmd.Process.Pid
}

// Tell ignores errors: a watchdog that someone has killed cannot be helped.
func (w *Watchdog) Tell(event Event) {
	if w != nil {
		_, _ = fmt.Fprintln(w.input, event)
	}
}

// Dismiss ends the watchdog of a run that is over.
func (w *Watchdog) Dismiss() {
	if w != nil {
		_ = w.cmd.Process.Kill()
		_ = w.cmd.Wait()
	}
}
