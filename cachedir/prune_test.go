//go:build unix

package cachedir

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/cachedir/internal/store"
)

// useOnce inits a workspace and deletes it.
func (c *testCache) useOnce(name string) {
	ws, _ := c.initRoot(name)
	require.NoError(c.t, os.RemoveAll(ws.Dir))
}

// initAsBefore leaves a workspace as earlier releases did: registered, with a symbolic link.
func (c *testCache) initAsBefore(name, host string) Workspace {
	ws, _ := c.initRoot(name)
	release, files := filepath.Dir(executable(ws, name)), c.glob("packages/*/*/" + name + "/*/*/*/files")[0]
	require.NoError(c.t, errors.Join(os.RemoveAll(release), os.Symlink(files, release)))
	require.NoError(c.t, os.Chmod(executable(ws, name), 0o555))
	pkg, _ := store.PackageAt(files)
	write(c.t, filepath.Join(c.dir, "_procsafe/workspaces", name+".json"),
		fmt.Sprintf(`{"host":%q,"providers":%q,"packages":[%q]}`, host, filepath.Join(ws.Dir, ".terraform/providers"), pkg.ID()))
	return ws
}

func (c *testCache) age(pattern string, by time.Duration) {
	for _, path := range c.glob(pattern) {
		require.NoError(c.t, os.Chtimes(path, time.Time{}, time.Now().Add(-by)))
	}
}

func TestPruneTakesTheLeastRecentlyUsedFirst(t *testing.T) {
	c := newCache(t, Options{})
	c.useOnce("a")
	c.useOnce("b")
	require.NoError(t, c.ensure("chart", providerSize).Release())
	c.useOnce("c")
	c.useOnce("a")
	require.Equal(t, PruneReport{KeptBytes: 4 * providerSize}, c.prune(PruneOptions{}))

	want := PruneReport{Removed: []string{releaseOf("b").String(), "chart"}, FreedBytes: 2 * providerSize, KeptBytes: 2 * providerSize}
	require.Equal(t, want, c.prune(PruneOptions{MaxBytes: 2 * providerSize, DryRun: true}))
	require.Equal(t, want, c.prune(PruneOptions{MaxBytes: 2 * providerSize}))
	require.Len(t, c.glob("packages/*/*/*"), 2)

	c.age("packages/*/*/c/*/*/*", 2*time.Hour)
	require.Equal(t, []string{releaseOf("c").String()}, c.prune(PruneOptions{UnusedFor: time.Hour}).Removed)

	_, err := c.Prune(t.Context(), PruneOptions{MaxBytes: -1})
	require.ErrorContains(t, err, "negative")
}

func TestPruneKeepsWhatIsInUse(t *testing.T) {
	c, everything := newCache(t, Options{}), PruneOptions{MaxBytes: 1, UnusedFor: time.Nanosecond}
	planned, _ := c.initRoot("planned")
	c.useOnce("seeded")
	held := c.ensure("held", providerSize)

	ws := newRoot(t, "seeded", "new")
	_, err := c.InitFunc(t.Context(), ws, func(ctx context.Context, env map[string]string) error {
		require.Equal(t, PruneReport{KeptBytes: 3 * providerSize}, c.prune(everything))
		err := install(ctx, ws, env, "seeded", "new")
		require.Empty(t, c.prune(everything).Removed)
		return err
	})
	require.NoError(t, err)
	require.Empty(t, c.prune(everything).Removed)
	require.FileExists(t, executable(planned, "planned"))

	require.NoError(t, errors.Join(held.Release(), os.RemoveAll(planned.Dir), os.RemoveAll(filepath.Join(ws.Dir, ".terraform"))))
	require.Len(t, c.prune(everything).Removed, 4)
}

func TestPruneThroughAnotherSpellingOfTheCache(t *testing.T) {
	c := newCache(t, Options{})
	c.initAsBefore("a", store.Hostname())
	alias := filepath.Join(t.TempDir(), "alias")
	require.NoError(t, os.Symlink(c.dir, alias))
	require.Empty(t, openAt(t, alias, Options{}).prune(PruneOptions{MaxBytes: 1}).Removed)
}

func TestAnotherHostsWorkspaceIsBelievedForAWhile(t *testing.T) {
	c := newCache(t, Options{})
	require.NoError(t, os.RemoveAll(c.initAsBefore("a", "another-pod").Dir))
	require.Empty(t, c.prune(PruneOptions{MaxBytes: 1}).Removed)
	c.age("workspaces/*", 15*24*time.Hour)
	require.Len(t, c.prune(PruneOptions{MaxBytes: 1}).Removed, 1)
}

func TestOldLockFilesGoWithoutBreakingALock(t *testing.T) {
	c := newCache(t, Options{})
	var (
		inside  atomic.Int32
		running sync.WaitGroup
	)
	for range 4 {
		running.Go(func() {
			for range 50 {
				if err := c.Section(t.Context(), "key", func(context.Context) error {
					defer inside.Add(-1)
					if inside.Add(1) != 1 {
						return errors.New("two are inside")
					}
					time.Sleep(50 * time.Microsecond)
					return nil
				}); err != nil {
					t.Error(err)
				}
			}
		})
	}
	for range 50 {
		c.age("locks/*", 2*time.Hour)
		c.prune(PruneOptions{})
	}
	running.Wait()
	c.age("locks/*", 2*time.Hour)
	c.prune(PruneOptions{})
	require.Empty(t, c.glob("locks/section*"))
}

func TestACacheCanBeDeletedByItsOwner(t *testing.T) {
	c := newCache(t, Options{})
	ws, _ := c.initRoot("a")
	entry, err := c.Ensure(t.Context(), "key", func(ctx context.Context, dir string) error {
		return errors.Join(fillWith(1)(ctx, dir), os.Chmod(dir, 0o555))
	})
	require.NoError(t, err)
	require.NoError(t, entry.Release())
	// The bits are checked too, because root does not need them.
	require.NoError(t, filepath.Walk(c.dir, func(path string, info fs.FileInfo, err error) error {
		require.True(t, !info.IsDir() || info.Mode()&0o700 == 0o700, path)
		return err
	}))
	require.NoError(t, os.RemoveAll(c.dir))
	require.FileExists(t, executable(ws, "a"))
}
