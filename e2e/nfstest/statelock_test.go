package nfstest

import (
	"path"
	"testing"

	"github.com/stretchr/testify/require"
)

// newState initialises a root at one path on each client's own disk.
func (c *cluster) newState(t *testing.T, dir string) (state, root string) {
	state, root = path.Base(dir), "/tmp"+dir
	for _, h := range []host{c.a, c.b} {
		h.writeRoot(t, root, c.backend.HCL(state))
		h.sh(t, "terraform -chdir="+root+" init")
	}
	return state, root
}

// lockingPlan returns once the plan has the state's lock.
func (c *cluster) lockingPlan(t *testing.T, h host, dir, root, state string) (plan process, resume func()) {
	stalled, resume := c.backend.StallHolder(state)
	t.Cleanup(resume)
	plan = h.terraform(t, dir, root, "plan")
	await(t, stalled, plan)
	plan.says("No changes")
	return plan, resume
}

func (c *cluster) requireKept(t *testing.T, h host, dir, root, state string) (output string) {
	t.Helper()
	before, _ := c.backend.Holder(state)
	output, _ = h.terraform(t, dir, root, "plan").Wait()
	after, locked := c.backend.Holder(state)
	require.True(t, locked && after.ID == before.ID, "a live lock was released:\n%s", output)
	return output
}

func (c *cluster) stateLock(t *testing.T, dir string) {
	state, root := c.newState(t, dir)
	for _, hosts := range [][2]host{{c.a, c.b}, {c.b, c.a}} {
		victim, other := hosts[0], hosts[1]
		plan, _ := c.lockingPlan(t, victim, dir, root, state)
		require.Contains(t, c.requireKept(t, other, dir, root, state), "alive")
		plan.kill()
		require.Contains(t, other.terraform(t, dir, root, "plan").succeeds(), "released")
	}
	require.Equal(t, "2", c.a.sh(t, "grep -c '\"event\":\"released\"' "+dir+"/journal/audit.jsonl"))
	c.a.prune(t, dir, "-unused-for 1ms")
	require.Empty(t, c.b.sh(t, "ls -A "+dir+"/journal/states"))
}

// The host loses its file locks, while its terraform goes on with the backend.
func (c *cluster) runThatIsCutOff(t *testing.T, dir string) {
	state, root := c.newState(t, dir)
	plan, _ := c.lockingPlan(t, c.a, dir, root, state)
	reconnect := c.a.cutOff(t)
	c.b.sh(t, "cd "+dir+"/journal/states/*", "echo | tests -procsafe.helper lock run-0.lock")
	c.requireKept(t, c.b, dir, root, state)
	reconnect()
	c.a.sh(t, "ls -R "+dir)
	c.requireKept(t, c.b, dir, root, state)
	plan.kill()
	require.Contains(t, c.b.terraform(t, dir, root, "plan").succeeds(), "released")
}

func (c *cluster) runUnderLocalLock(t *testing.T, dir string) {
	state, root := c.newState(t, dir)
	plan, resume := c.lockingPlan(t, c.a, dir, root, state)
	c.requireKept(t, c.b, dir, root, state)
	resume()
	plan.succeeds()
}
