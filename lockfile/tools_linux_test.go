package lockfile_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/internal/testkit"
	"github.com/procsafe/procsafe/lockfile"
)

// doHelper runs the script args[2] under the locks args[0] and args[1].
func doHelper(args []string) int {
	opts := lockfile.Options{Inherit: slices.Contains(args, "inherit")}
	err := lockfile.Do(context.Background(), args[0], opts, func(ctx context.Context) error {
		return lockfile.Do(ctx, args[1], shared, func(ctx context.Context) error {
			if slices.Contains(args, "another context") {
				ctx = context.Background()
			}
			_, err := execx.Run(ctx, exec.Command("sh", "-c", args[2]), execx.Options{})
			return err
		})
	})
	if err != nil {
		return 1
	}
	return 0
}

func TestDoLastsUntilTheToolsOfAKilledRunnerHaveEnded(t *testing.T) {
	for _, mode := range []string{"plain", "inherit", "another context"} {
		t.Run(mode, func(t *testing.T) {
			outer, inner, gate := tempLock(t), tempLock(t), testkit.TempGate(t)
			script := "exec 3>&1 4>&1 5>&1; " + gate.Script() // as scripts do
			runner := startCmd(t, testkit.Helper("do", outer, inner, script, mode))
			require.NoError(t, gate.Await(t.Context()))
			runner.kill()
			if mode == "another context" { // the harm: a holder beside the orphan
				require.NoError(t, errors.Join(probe(outer, exclusive), probe(inner, exclusive)))
				return
			}
			first, second := enqueue(t, outer, exclusive), enqueue(t, inner, exclusive)
			gate.Open()
			first.await(t)
			second.await(t)
		})
	}
}

func hasOpen(pid int, path string) bool {
	links, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	return slices.ContainsFunc(links, func(link string) bool {
		target, _ := os.Readlink(link)
		return target == path
	})
}

func TestOnlyTheToolInheritsAndOnlyUntilDoReturns(t *testing.T) {
	for _, opts := range []lockfile.Options{{}, {Inherit: true}} {
		path, gate := tempLock(t), testkit.TempGate(t)
		var tools []*execx.Process
		start := func(ctx context.Context) error {
			cmd := exec.Command("sh", "-c", gate.Script())
			tool, err := execx.Start(ctx, cmd, execx.Options{Watchdog: true})
			require.NoError(t, err)
			require.Nil(t, cmd.ExtraFiles)
			tools = append(tools, tool)
			return gate.Await(ctx)
		}
		var kept context.Context
		require.NoError(t, lockfile.Do(t.Context(), path, opts, func(ctx context.Context) error {
			kept = ctx
			return start(ctx)
		}))
		require.NoError(t, probe(path, exclusive))

		require.NoError(t, start(kept))
		heirs := append(testkit.Descendants(tools[0].Pid()), tools[0].Pid())
		for _, pid := range testkit.Descendants(os.Getpid()) { // the watchdogs among them
			require.Equal(t, slices.Contains(heirs, pid), hasOpen(pid, path), "process %d", pid)
		}
		gate.Open()
		for _, tool := range tools {
			_, err := tool.Wait()
			require.NoError(t, err)
		}
	}
}

func TestAToolMayStartWhileDoReturns(t *testing.T) {
	path := tempLock(t)
	var tools sync.WaitGroup
	defer tools.Wait()
	for range 100 {
		require.NoError(t, lockfile.Do(t.Context(), path, exclusive, func(ctx context.Context) error {
			starting := make(chan struct{})
			tools.Go(func() {
				close(starting)
				_, err := execx.Run(ctx, exec.Command("true"), execx.Options{})
				assert.NoError(t, err)
			})
			<-starting
			return nil
		}))
		require.True(t, bareFlockSucceeds(t, path))
	}
}
