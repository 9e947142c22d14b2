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
	pullTimeout     = time.Minute

	// ownGrace is short because the Guard's own commands have no state to save.
	ownGrace = 5 * time.Second

	// A run that waits for the lock has the journal asked every lookInterval whether its holder
	// has died. Only a look at the lock itself, which starts the tool, tells about other holders.
	lookInterval  = time.Second
	probeInterval = 15 * time.Second

	// A holder writes errored.tfstate before it unlocks, and the next takes longer than blockInterval from
	// getting the lock to its first change.
	blockInterval = 20 * time.Millisecond

	// finishTimeout bounds the wait for the journal once the caller has given up.
	finishTimeout = 2 * time.Second
)
