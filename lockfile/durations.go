package lockfile

import (
	"time"

	"github.com/procsafe/procsafe/lockfile/internal/sidefile"
)

const (
	// The kernel can report a lock as taken that nobody holds, or as free that
	// a waiter is about to take. NoWait looks again, every retryPause, while a
	// child between fork and exec has a copy of a released lock (forkPatience),
	// or while a thread that was blocked on it is waking (wakePatience).
	retryPause   = time.Millisecond
	forkPatience = 250 * time.Millisecond
	wakePatience = 100 * time.Millisecond

	// onWaitDelay puts off OnWait when no holder is known, since a new one may
	// be about to name itself.
	onWaitDelay = 5 * time.Millisecond

	// cancelledWaitPause is how often a waiter tries the lock behind a
	// cancelled flock, which may want it exclusively where this one does not.
	cancelledWaitPause = 10 * time.Millisecond

	// permissionPatience is for another user who has just created the file,
	// and not yet opened it to the group.
	permissionPatience = 20 * time.Millisecond

	// The kernel cannot wait for one of several locks without a thread for
	// each, so the first in the queue for a slot looks at one after the other.
	slotPause     = 2 * time.Millisecond
	slotPauseEach = 250 * time.Microsecond // keeps the cost level as n grows
	slotPauseLong = 25 * time.Millisecond
)

// slotPauseAfter grows with the wait, so that a long one costs little
// processor time and is prolonged by about a hundredth at most.
func slotPauseAfter(waited time.Duration, n int) time.Duration {
	shortest := slotPause + time.Duration(n)*slotPauseEach
	return min(max(shortest, min(waited/100, slotPauseLong)), sidefile.Tick)
}

// remotePauseAfter is how often a waiter on a network volume asks the server.
// It does not block there: NFS can leave a blocked call asleep for 30 seconds
// after the lock has become free.
func remotePauseAfter(waited time.Duration) time.Duration {
	return min(max(waited/10, 5*time.Millisecond), sidefile.Tick)
}
