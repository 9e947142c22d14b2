// Package proctree is the stop engine. It finds, signals and reaps the processes
// of one run: the command, called the leader, and its descendants, together called
// the members. stop.go says what a stop does, and why it is safe.
//
// A runner and its watchdog run the same [Stop]. The runner reports its [Progress]
// before each signal, so that the watchdog can go on from there and repeat none.
// A Tree is for one goroutine.
package proctree

import (
	"syscall"
	"time"
)

// WatchdogVariable is set in a watchdog, to the pid of its runner.
const WatchdogVariable = "PROCSAFE_WATCHDOG"

// Config says what a run needs of its tree.
type Config struct {
	Session      bool // a session of its own, unless the Cmd says otherwise
	AllLeftovers bool // after a normal exit, what has left the group counts too

	MaxMemory int64  // bytes, or 0
	Cgroup    string // the directory in which to make the run's cgroup, or ""
}

// A Target is an execx.Target.
type Target int

// Who gets the first signal.
const (
	All Target = iota + 1
	Leader
	Tools
)

// Leftovers is execx.Leftovers.
type Leftovers int

// What is stopped after a normal exit.
const (
	StopGroup Leftovers = iota
	StopAll
	Keep
)

// A Policy says how a run is stopped.
type Policy struct {
	Signal    syscall.Signal
	Target    Target
	Leftovers Leftovers
	Grace     time.Duration // negative: never SIGKILL
}

// A Run names a tree for its watchdog.
type Run struct {
	ID     string
	Cgroup string // the run's own, or ""
}
