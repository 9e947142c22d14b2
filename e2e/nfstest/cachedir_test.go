package nfstest

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/e2e/internal/registry"
	"github.com/procsafe/procsafe/e2e/internal/tfrig"
	"github.com/procsafe/procsafe/internal/testkit"
)

func (h host) prune(t *testing.T, dir, limit string) string {
	return h.sh(t, "PROCSAFE_DIR="+dir+" procsafe prune "+limit)
}

func (h host) writeRoot(t *testing.T, dir, config string) {
	h.sh(t, "mkdir -p "+dir, "printf %s "+testkit.ShellQuote(config)+" >"+dir+"/main.tf")
}

// terraform runs the tool through the procsafe command, which keeps its data in dir.
func (h host) terraform(t *testing.T, dir, root, args string) process {
	return h.start(t, "cd %s; export PROCSAFE_DIR=%s PROCSAFE_FORCE_UNLOCK=auto PROCSAFE_ALLOW_RACY=1; exec procsafe terraform %s -no-color -input=false", root, dir, args)
}

func (c *cluster) oneFill(t *testing.T, dir string) {
	first := c.a.play(t, "ensure", dir, "key", "slowly")
	first.says("filling")
	second := c.b.play(t, "ensure", dir, "key")
	second.says("waiting")
	first.Send("go on")
	first.succeeds()
	require.NotContains(t, second.succeeds(), "filling")

	killed := c.b.play(t, "ensure", dir, "other", "slowly")
	killed.says("filling")
	killed.kill()
	require.Contains(t, c.a.play(t, "ensure", dir, "other").succeeds(), "filling")
	require.Empty(t, c.a.sh(t, "ls -A "+dir+"/_procsafe/work"))
}

func (c *cluster) pruneAndEnsure(t *testing.T, dir string) {
	cache := dir + "/cache"
	for _, hosts := range [][2]host{{c.a, c.b}, {c.b, c.a}} {
		user, pruner := hosts[0], hosts[1]
		holder := user.play(t, "ensure", cache, "key", "hold")
		holder.says("filling")
		holder.says("holding")
		pruner.prune(t, dir, "-max-size 1")
		holder.Send("release")
		holder.succeeds()

		pruner.prune(t, dir, "-unused-for 3m") // less than the clocks differ by
		require.NotContains(t, user.play(t, "ensure", cache, "key").succeeds(), "filling")
		pruner.prune(t, dir, "-max-size 1")
		require.Contains(t, user.play(t, "ensure", cache, "key").succeeds(), "filling")
		pruner.prune(t, dir, "-max-size 1")
	}
}

func (c *cluster) fillThatLostItsLock(t *testing.T, dir string) {
	lost := c.a.play(t, "ensure", dir, "key", "slowly")
	lost.says("filling")
	reconnect := c.a.cutOff(t)
	next := c.b.play(t, "ensure", dir, "key", "slowly")
	next.says("filling") // and it has swept the first file of the other fill
	next.kill()
	reconnect()
	c.a.sh(t, "ls -R "+dir)
	lost.Send("go on")
	lost.fails()
	c.b.play(t, "ensure", dir, "key").succeeds()
}

func (c *cluster) fillUnderLocalLock(t *testing.T, dir string) {
	first := c.a.play(t, "ensure", dir+"/cache", "key", "slowly", "hold")
	first.says("filling")
	c.b.prune(t, dir, "-max-size 1")
	second := c.b.play(t, "ensure", dir+"/cache", "key", "slowly")
	second.says("filling")
	c.a.sh(t, "ls -R "+dir)
	first.Send("go on")
	first.says("holding")
	second.Send("go on")
	second.succeeds()
	c.b.prune(t, dir, "-max-size 1")
	first.Send("release")
	first.succeeds()
}

// stallDownload holds up the next download half-way.
func (c *cluster) stallDownload(t *testing.T) (begun <-chan struct{}, resume func()) {
	arrivals, stall := make(chan struct{}, 100), make(chan struct{})
	c.registry.ResetDownloads()
	c.registry.SetFaults(func(req registry.Request) registry.Fault {
		if req.Step != registry.Download {
			return registry.Fault{}
		}
		arrivals <- struct{}{}
		return registry.Fault{Stall: stall}
	})
	t.Cleanup(func() { c.registry.SetFaults(nil) })
	return arrivals, func() { close(stall) }
}

func (c *cluster) oneDownload(t *testing.T, dir string) {
	// One workspace is on the volume, and the other host cannot see the second.
	shared, local := dir+"/root", "/tmp"+dir
	c.a.writeRoot(t, shared, tfrig.Uses(provider))
	c.b.writeRoot(t, local, tfrig.Uses(provider))
	begun, resume := c.stallDownload(t)
	first := c.a.terraform(t, dir, shared, "init")
	await(t, begun, first)
	second := c.b.terraform(t, dir, local, "init")
	second.says("waiting")
	resume()
	first.succeeds()
	second.succeeds()
	require.Equal(t, 1, c.registry.Downloads())

	c.a.sh(t, "rm -r "+shared)
	require.Contains(t, c.a.prune(t, dir, "-max-size 1"), provider.Source())
	c.b.terraform(t, dir, local, "plan").succeeds() // it has a copy

	c.b.sh(t, "rm -r "+local+"/.terraform")
	c.b.terraform(t, dir, local, "init").succeeds()
	c.b.terraform(t, dir, local, "plan").succeeds()
	require.Equal(t, 2, c.registry.Downloads())
}

func (c *cluster) oneWorkspace(t *testing.T, dir string) {
	root, origin := dir+"/root", c.newOrigin(t, dir)
	c.a.writeRoot(t, root, tfrig.Uses(provider)+fmt.Sprintf("module \"m\" { source = \"git::%s?ref=two\" }\n", origin))
	begun, resume := c.stallDownload(t)
	first := c.a.terraform(t, dir, root, "init")
	await(t, begun, first)
	second := c.b.terraform(t, dir, root, "init")
	second.says("another init of the workspace")
	resume()
	first.succeeds()
	second.succeeds()
	require.Equal(t, 1, c.registry.Downloads())

	// Host b still remembers the file as it was. An edit after a finished init is someone's work.
	file := root + "/.terraform/modules/m/deep/er/same"
	c.b.sh(t, "ls -lR "+root)
	c.a.sh(t, "echo edited >"+file)
	c.b.terraform(t, dir, root, "init").succeeds()
	require.Equal(t, "edited", c.a.sh(t, "cat "+file))
}

// await fails if the process ends before the event.
func await(t *testing.T, event <-chan struct{}, p process) {
	t.Helper()
	for output := ""; ; {
		select {
		case <-event:
			return
		case line, open := <-p.Lines:
			output += line + "\n"
			require.True(t, open, output)
		}
	}
}
