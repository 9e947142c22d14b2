package nfstest

import (
	"path"
	"testing"

	"github.com/stretchr/testify/require"
)

// newOrigin gives each client the same repository on its own disk, with the tags
// one and two. They differ only far below the top directory.
func (c *cluster) newOrigin(t *testing.T, dir string) (url string) {
	origin := "/tmp/origin-" + path.Base(dir)
	for _, h := range []host{c.a, c.b} {
		h.sh(t, "export GIT_AUTHOR_DATE=2020-01-01T00:00Z GIT_COMMITTER_DATE=2020-01-01T00:00Z",
			"git init -q -b main "+origin, "cd "+origin, "mkdir -p deep/er", "cd deep/er",
			"echo same >same; echo one >changed; echo one >only-one; git add .; git commit -qm one; git tag one",
			"echo two >changed; rm only-one; echo two >only-two; git add .; git commit -qm two; git tag two", "sync")
	}
	return "file://" + origin
}

// requireAt looks on the server's own disk, where no cache can mislead.
func (c *cluster) requireAt(t *testing.T, repo, tag string) {
	t.Helper()
	files := c.server.sh(t, "cd /tmp/export/"+path.Base(path.Dir(repo))+"/"+path.Base(repo), "git --no-optional-locks status --porcelain", "cd deep/er", "grep . *")
	require.Equal(t, wantedFiles(tag), files)
}

func wantedFiles(tag string) string {
	return "changed:" + tag + "\nonly-" + tag + ":" + tag + "\nsame:same"
}

func (c *cluster) syncsAlternate(t *testing.T, dir string) {
	repo, origin := dir+"/repo", c.newOrigin(t, dir)
	for _, step := range []struct {
		host
		tag string
	}{{c.a, "one"}, {c.b, "two"}, {c.a, "two"}, {c.a, "one"}, {c.b, "one"}} {
		require.NotContains(t, step.play(t, "sync", repo, origin, step.tag).succeeds(), "repair")
		c.requireAt(t, repo, step.tag)
	}

	// The index is then newer than the files, and git trusts what stat says.
	c.b.sh(t, "cd "+repo, "touch -d '2020-01-01 00:00' deep/er/*", "git status", "git status")
	c.a.sh(t, "echo edited >"+repo+"/deep/er/same")
	c.b.play(t, "sync", repo, origin, "one", "force").succeeds()
	c.requireAt(t, repo, "one")
}

// stalledSync returns while its git checkout holds index.lock, and has written no file.
func (h host) stalledSync(t *testing.T, repo, origin string) (sync process, resume func()) {
	gate := "/tmp/gate-" + path.Base(path.Dir(repo))
	h.sh(t, "mkfifo "+gate, "echo '* filter=gate' >"+gate+".attributes")
	sync = h.start(t, `export GIT_CONFIG_COUNT=2 GIT_CONFIG_KEY_0=core.attributesFile GIT_CONFIG_VALUE_0=%s.attributes
		export GIT_CONFIG_KEY_1=filter.gate.smudge GIT_CONFIG_VALUE_1='if [ -p %[1]s ]; then echo >%[1]s; cat %[1]s; rm %[1]s; fi; cat'
		exec tests -procsafe.helper sync %s %s two force`, gate, repo, origin)
	h.sh(t, "cat "+gate, "test -e "+repo+"/.git/index.lock")
	return sync, func() { h.sh(t, ": >"+gate) }
}

func (c *cluster) syncsTakeTurns(t *testing.T, dir string) {
	repo, origin := dir+"/repo", c.newOrigin(t, dir)
	for _, hosts := range [][2]host{{c.a, c.b}, {c.b, c.a}} {
		victim, other := hosts[0], hosts[1]
		other.play(t, "sync", repo, origin, "one").succeeds()
		first, _ := victim.stalledSync(t, repo, origin)
		require.Regexp(t, `live.*index.lock|index.lock.*live`, other.sh(t, "procsafe git scan "+repo+" || true"))
		other.sh(t, "procsafe git clean "+repo+" || true")
		second := other.play(t, "sync", repo, origin, "two")
		second.says("waiting for another sync")
		victim.sh(t, "ls "+repo+"/.git | grep -x index.lock")

		first.kill()
		second.says("removed a stale lock")
		second.succeeds()
		c.requireAt(t, repo, "two")
	}
}

func (c *cluster) syncThatLostItsTurn(t *testing.T, dir string) {
	repo, origin := dir+"/repo", c.newOrigin(t, dir)
	c.b.play(t, "sync", repo, origin, "one").succeeds()
	lost, resume := c.a.stalledSync(t, repo, origin)
	reconnect := c.a.cutOff(t)
	c.b.play(t, "sync", repo, origin, "one", "force").succeeds()
	c.requireAt(t, repo, "one")
	reconnect()
	resume()
	require.Contains(t, lost.fails(), "error: gitguard sync: lock "+repo+"/.git/procsafe.lease.sync: the file server has taken")
	c.b.play(t, "sync", repo, origin, "one", "force").succeeds()
	c.requireAt(t, repo, "one")
}

func (c *cluster) gitUnderLocalLock(t *testing.T, dir string) {
	repo, origin := dir+"/repo", c.newOrigin(t, dir)
	c.b.play(t, "sync", repo, origin, "one").succeeds()
	live, resume := c.a.stalledSync(t, repo, origin)
	require.Contains(t, c.b.play(t, "sync", repo, origin, "one", "force").fails(), "do not reach other hosts")
	resume()
	live.succeeds()
	c.requireAt(t, repo, "two")
}

func (c *cluster) mirrors(t *testing.T, dir string) {
	origin := c.newOrigin(t, dir)
	var packs []string
	for i, h := range []host{c.a, c.b, c.a, c.b} {
		repo, tag := dir+"/repo"+string(rune('0'+i)), []string{"one", "two", "two", "one"}[i]
		require.NotContains(t, h.play(t, "sync", repo, origin, tag, "mirrors").succeeds(), "WARN")
		c.requireAt(t, repo, tag)
		packs = append(packs, c.server.sh(t, "cd /tmp/export/"+path.Base(dir), "find mirrors -name '*.pack' | sort | xargs ls -i"))
	}
	require.Contains(t, packs[1], packs[0], "the second host adds to the first one's mirror")
	require.Equal(t, []string{packs[1], packs[1]}, packs[2:], "nothing is fetched twice")
}
