//go:build unix

package cachedir

import (
	"context"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/internal/testkit"
	"github.com/procsafe/procsafe/lockfile"
)

// calls are those that hold a lock while a function of the caller's runs.
var calls = map[string]func(ctx context.Context, c *Cache, dir string, fn func(context.Context) error) error{
	"Section": func(ctx context.Context, c *Cache, _ string, fn func(context.Context) error) error {
		return c.Section(ctx, "key", fn)
	},
	"Ensure": func(ctx context.Context, c *Cache, _ string, fn func(context.Context) error) error {
		entry, err := c.Ensure(ctx, "key", func(ctx context.Context, _ string) error { return fn(ctx) })
		if err != nil {
			return err
		}
		return entry.Release()
	},
	"InitFunc": func(ctx context.Context, c *Cache, dir string, fn func(context.Context) error) error {
		ws := Workspace{Dir: dir, Env: isolated}
		_, err := c.InitFunc(ctx, ws, func(ctx context.Context, _ map[string]string) error { return fn(ctx) })
		return err
	},
}

func runScript(script string) func(context.Context) error {
	return func(ctx context.Context) error {
		_, err := execx.Run(ctx, exec.Command("sh", "-c", script), execx.Options{Leftovers: execx.Keep})
		return err
	}
}

// playRunner runs the script args[3] in the call args[1], for the workspace args[2].
func playRunner(args []string) int {
	return withCache(args[0], func(c *Cache) error {
		return calls[args[1]](context.Background(), c, args[2], runScript(args[3]))
	})
}

func TestTheNextCallerWaitsForAKilledRunnersTool(t *testing.T) {
	for name, call := range calls {
		t.Run(name, func(t *testing.T) {
			c, dir, gate := newCache(t, Options{}), newRoot(t).Dir, testkit.TempGate(t)
			ended := filepath.Join(t.TempDir(), "ended")
			runner := testkit.Helper("runner", c.dir, name, dir, gate.Script()+"; : >"+ended)
			require.NoError(t, runner.Start())
			require.NoError(t, gate.Await(t.Context()))
			next := make(chan error)
			go func() { next <- call(t.Context(), c.Cache, dir, runScript("test -e "+ended)) }()
			c.awaitLog("waiting for")

			require.NoError(t, runner.Process.Kill())
			require.Error(t, runner.Wait())
			if name == "InitFunc" {
				c.awaitLog("waiting for the tool of a killed init")
			}
			require.Len(t, c.heldLocks("section-*", "fill-*", "tool-*"), 1)
			gate.Open()
			require.NoError(t, <-next, "it ran beside the orphan")
		})
	}
}

func TestADaemonKeepsNoLockOfTheCache(t *testing.T) {
	for name, call := range calls {
		for _, end := range []string{"true", "false"} {
			c, gate := newCache(t, Options{}), testkit.TempGate(t)
			err := call(t.Context(), c.Cache, newRoot(t).Dir, runScript(gate.Script()+" & "+end))
			require.Equal(t, end == "true", err == nil, "%s: %v", name, err)
			require.NoError(t, gate.Await(t.Context()))
			require.Empty(t, c.heldLocks("*"), name)
		}
	}
}

func (c *testCache) heldLocks(patterns ...string) (held []string) {
	for _, pattern := range patterns {
		for _, path := range c.glob("locks/" + pattern) {
			status, err := lockfile.Inspect(path)
			require.NoError(c.t, err)
			if status.Held {
				held = append(held, path)
			}
		}
	}
	return held
}
