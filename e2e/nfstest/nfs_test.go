package nfstest

import (
	"testing"

	"github.com/stretchr/testify/require"
)

var (
	both     = []string{"/v3", "/v4.2"}
	caching  = []string{"/v3", "/v4.2", "/settled"}
	v4       = []string{"/v4.2"} // under v3, a host that is cut off keeps its locks
	lockless = []string{"/nolock", "/local_lock"}
)

// One test, since the cluster takes half a minute to boot.
func TestNFS(t *testing.T) {
	c := newCluster(t)
	c.on(t, "a host caches look-ups", both, func(t *testing.T, dir string) {
		c.b.sh(t, "! test -e "+dir+"/new")
		c.a.sh(t, "mkdir "+dir+"/new")
		require.Contains(t, c.b.start(t, "stat %s/new", dir).fails(), "No such file", "without this, the other tests prove little")
	})

	c.on(t, "locks exclude", both, c.locksExclude)
	c.on(t, "a lost lock is noticed", v4, c.lostLockIsNoticed)
	c.on(t, "local locks are named", lockless, c.localLocksAreNamed)

	c.on(t, "one fill", both, c.oneFill)
	c.on(t, "prune and ensure", both, c.pruneAndEnsure)
	c.on(t, "a fill that lost its lock", v4, c.fillThatLostItsLock)
	c.on(t, "a fill under a local lock", lockless, c.fillUnderLocalLock)
	c.on(t, "one download", both, c.oneDownload)
	c.on(t, "one workspace", caching, c.oneWorkspace)

	c.on(t, "syncs alternate", caching, c.syncsAlternate)
	c.on(t, "syncs take turns", both, c.syncsTakeTurns)
	c.on(t, "a sync that lost its turn", v4, c.syncThatLostItsTurn)
	c.on(t, "a git under a local lock", lockless, c.gitUnderLocalLock)
	c.on(t, "mirrors", both, c.mirrors)

	c.on(t, "a state lock", both, c.stateLock)
	c.on(t, "a run that is cut off", v4, c.runThatIsCutOff)
	c.on(t, "a run under a local lock", lockless, c.runUnderLocalLock)
}
