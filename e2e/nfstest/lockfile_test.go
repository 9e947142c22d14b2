package nfstest

import (
	"path"
	"testing"

	"github.com/stretchr/testify/require"
)

func (c *cluster) locksExclude(t *testing.T, dir string) {
	lock := dir + "/sub/lock"
	writer := c.a.play(t, "lock", lock)
	require.NotContains(t, writer.says("hold"), "WARN")
	require.Contains(t, c.b.play(t, "lock", lock, "shared", "nowait").fails(), " on a")
	reader := c.b.play(t, "lock", lock, "shared")
	require.Equal(t, "behind a", reader.says("behind"))
	writer.Send("check")
	require.Equal(t, "checked: <nil> lost: false", writer.says("checked"))

	writer.kill()
	reader.says("holding")
	c.a.play(t, "lock", lock, "shared", "nowait").says("holding")

	c.a.sh(t, "touch "+lock+".new", "mv "+lock+".new "+dir+"/other")
	c.server.sh(t, "cd /tmp/export/"+path.Base(dir), "mv other sub/lock")
	reader.Send("check")
	require.Contains(t, reader.says("checked"), "replaced")
}

func (c *cluster) lostLockIsNoticed(t *testing.T, dir string) {
	exclusive, shared := c.a.play(t, "lock", dir+"/1"), c.a.play(t, "lock", dir+"/2", "shared")
	exclusive.says("holding")
	shared.says("holding")
	reconnect := c.a.cutOff(t)
	c.b.play(t, "lock", dir+"/1").says("holding")
	c.b.play(t, "lock", dir+"/2").says("holding")
	reconnect()
	for _, holder := range []process{exclusive, shared, exclusive} {
		holder.Send("check")
		require.Contains(t, holder.says("checked"), "lost: true")
	}
	exclusive.Send("release")
	exclusive.fails()
	c.a.play(t, "lock", dir+"/1", "nowait").fails()
}

func (c *cluster) localLocksAreNamed(t *testing.T, dir string) {
	option := path.Base(path.Dir(dir))
	for _, h := range []host{c.a, c.b} { // both get it, which is the harm
		holder := h.play(t, "lock", dir+"/lock")
		require.Contains(t, holder.says("WARN"), "mounted with "+option)
		holder.says("holding")
	}
	c.a.play(t, "lock", dir+"/lock", "nowait").fails()
	doctor := func(dir string) string {
		output, _ := c.a.start(t, "PROCSAFE_DIR=%s procsafe doctor", dir).Wait()
		return output
	}
	require.Contains(t, doctor(dir), "mounted with "+option)
	require.NotContains(t, doctor("/v3/"+path.Base(dir)), "mounted with")
}
