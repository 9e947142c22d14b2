// Package proctree finds, signals and reaps the processes of one run: the
// command, called the leader, and its descendants, together called the members.
// A Tree is for one goroutine. Package execx decides when to signal.
package proctree

// Config says what a run needs of its tree.
type Config struct {
	Session      bool // a session of its own, unless the Cmd says otherwise
	AllLeftovers bool // after a normal exit, what has left the group counts too

	MaxMemory int64  // bytes, or 0
	Cgroup    string // the directory in which to make the run's cgroup, or ""
}

// A Step is what [Tree.AskTools] is about to do, in the words of the watchdog.
type Step string
