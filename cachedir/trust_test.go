//go:build unix

package cachedir

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/cachedir/internal/store"
	"github.com/procsafe/procsafe/cachedir/internal/workspace"
)

func lockPath(ws Workspace) string { return filepath.Join(ws.Dir, workspace.LockName) }

func withoutH1(lock string) string {
	return regexp.MustCompile(` *"h1:.*\n`).ReplaceAllString(lock, "")
}

// offered returns whether the stage, and the workspace, hold the provider when
// the tool starts.
func (c *testCache) offered(ws Workspace, name string) (staged, installed bool) {
	_, err := c.InitFunc(c.t.Context(), ws, func(_ context.Context, env map[string]string) error {
		_, stageErr := os.Stat(releaseOf(name).In(env["TF_PLUGIN_CACHE_DIR"]))
		_, ownErr := os.Stat(executable(ws, name))
		staged, installed = stageErr == nil, ownErr == nil
		return errors.New("only looking")
	})
	require.Error(c.t, err)
	return staged, installed
}

func TestALinkedLockFileCountsOnlyIfTheInitCannotChangeIt(t *testing.T) {
	c := newCache(t, Options{})
	first, _ := c.initRoot("a")
	for target, trusted := range map[string]bool{"shared.hcl": true, ".terraform/modules/m/lock.hcl": false, "hop/lock.hcl": false} {
		ws := newRoot(t, "a")
		write(t, filepath.Join(ws.Dir, "shared.hcl"), read(t, lockPath(first)))
		write(t, filepath.Join(ws.Dir, ".terraform/modules/m/lock.hcl"), read(t, lockPath(first)))
		require.NoError(t, os.Symlink(".terraform/modules/m", filepath.Join(ws.Dir, "hop")))
		require.NoError(t, os.Symlink(target, lockPath(ws)))
		staged, _ := c.offered(ws, "a")
		require.Equal(t, trusted, staged, target)
	}
}

func TestAPluginDirThatAWrapperAddsIsNoticed(t *testing.T) {
	c, ws := newCache(t, Options{}), newRoot(t, "a")
	_, err := c.InitFunc(t.Context(), ws, func(ctx context.Context, env map[string]string) error {
		write(t, filepath.Join(ws.Dir, ".terraform", "plugin_path"), `["vendor"]`)
		return install(ctx, ws, env, "a")
	})
	require.NoError(t, err)
	require.Empty(t, c.glob("packages/*"))
	require.FileExists(t, executable(ws, "a"))
}

func TestAToolThatInstallsNothingLeavesTheLockFileAlone(t *testing.T) {
	c := newCache(t, Options{})
	first, _ := c.initRoot("a")
	ws, lock := newRoot(t), withoutH1(read(t, lockPath(first)))
	write(t, lockPath(ws), lock)
	_, err := c.InitFunc(t.Context(), ws, func(context.Context, map[string]string) error { return nil })
	require.NoError(t, err)
	require.Equal(t, lock, read(t, lockPath(ws)))
}

func TestALockFileThatChangesDuringAWaitIsReadAgain(t *testing.T) {
	c := newCache(t, Options{})
	first, _ := newCache(t, Options{}).initRoot("a")
	leader, waiter := newRoot(t, "a"), newRoot(t, "a")
	old := withoutH1(read(t, lockPath(first)))
	write(t, lockPath(waiter), old)
	result := make(chan error, 1)
	_, err := c.InitFunc(t.Context(), leader, func(ctx context.Context, env map[string]string) error {
		go func() {
			_, err := c.InitFunc(t.Context(), waiter, func(context.Context, map[string]string) error { return errors.New("failed") })
			result <- err
		}()
		c.awaitLog("waiting for another init to fetch")
		write(t, lockPath(waiter), "# pulled meanwhile\n"+old)
		return install(ctx, leader, env, "a")
	})
	require.NoError(t, err)
	require.Error(t, <-result)
	require.Equal(t, "# pulled meanwhile\n"+old, read(t, lockPath(waiter)))
}

func TestALockedProviderIsInstalledAheadOfTheTool(t *testing.T) {
	c, first, second := newCache(t, Options{}), newRoot(t, "a"), newRoot(t, "a")
	_, err := c.InitFunc(t.Context(), first, func(ctx context.Context, env map[string]string) error { return install(ctx, first, env, "a") })
	require.NoError(t, err)
	write(t, lockPath(second), read(t, lockPath(first)))
	staged, installed := c.offered(second, "a")
	require.True(t, staged && installed)
}

func TestPruneKeepsWhatItCannotRuleOut(t *testing.T) {
	c := newCache(t, Options{})
	ws := c.initAsBefore("a", store.Hostname())

	// A loop of links cannot be opened even by root.
	record := c.glob("workspaces/*")[0]
	require.NoError(t, os.Remove(record))
	require.NoError(t, os.Symlink(record, record))
	_, err := c.Prune(t.Context(), PruneOptions{MaxBytes: 1})
	require.ErrorContains(t, err, record)
	require.FileExists(t, executable(ws, "a"))
}
