package execx

import "time"

const (
	// defaultGrace lets a tool remove its lock files on a slow disk.
	defaultGrace = 10 * time.Second
	// terraformGrace must outlast the provider call in flight.
	terraformGrace = 5 * time.Minute

	// A program that was just written cannot be run until every child that was
	// forked meanwhile has reached its exec, which takes milliseconds.
	busyPatience = 3 * time.Second
	busyMaxDelay = 50 * time.Millisecond

	// closePatience lets a callback of Lines that is about to begin do so before
	// Close returns. One that takes longer is taken for blocked.
	closePatience = 100 * time.Millisecond
	closePoll     = 500 * time.Microsecond

	// Retry's first wait outlasts a hiccup, and its longest spares a server.
	defaultInitialWait = 500 * time.Millisecond
	defaultMaxWait     = 30 * time.Second
)
