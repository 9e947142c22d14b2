package statelock

import "time"

const (
	// maxStarts bounds the starts of a command whose lock keeps changing hands.
	maxStarts = 4

	// exitTime is how long a run's file lock may stay held after its end: while
	// its last processes exit, or another goroutine forks.
	exitTime = 250 * time.Millisecond

	// Runs on the state wait while a lock is judged and released, so no step of
	// that may take for ever.
	livenessTimeout = 30 * time.Second
	auditTimeout    = 30 * time.Second
	releaseTimeout  = 2 * time.Minute

	// releaseGrace is short because force-unlock has no state to save.
	releaseGrace = 5 * time.Second

	// finishTimeout bounds the wait for the journal once the caller has given up.
	finishTimeout = 2 * time.Second
)
