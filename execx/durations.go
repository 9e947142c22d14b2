package execx

import "time"

const (
	// defaultGrace lets a tool remove its lock files on a slow disk.
	defaultGrace = 10 * time.Second
	// terraformGrace must outlast the provider call in flight.
	terraformGrace = 5 * time.Minute

	// A stop polls, because only a parent can wait for the end of a process.
	minPoll = 500 * time.Microsecond
	maxPoll = 20 * time.Millisecond

	// A daemon leaves the group only after its parent has exited, and a filter
	// such as tee still has output to pass on. So leftovers get minSettle before
	// their signal, and up to maxSettle while any of them is busy.
	minSettle = 50 * time.Millisecond
	maxSettle = 500 * time.Millisecond

	// killPatience bounds the wait for a process that SIGKILL does not end, as
	// on a dead network mount.
	killPatience = 5 * time.Second

	// A program that was just written cannot be run until every child that was
	// forked meanwhile has reached its exec, which takes milliseconds.
	busyPatience = 3 * time.Second
	busyMaxDelay = 50 * time.Millisecond

	// closePatience lets a callback of Lines that is about to begin do so before
	// Close returns. One that takes longer is taken for blocked.
	closePatience = 100 * time.Millisecond

	// Retry's first wait outlasts a hiccup, and its longest spares a server.
	defaultInitialWait = 500 * time.Millisecond
	defaultMaxWait     = 30 * time.Second
)
