package lockfile_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/lockfile"
)

func requireEmpty(t *testing.T, dir string) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Empty(t, entries)
}

func TestRemoveLeavesNothing(t *testing.T) {
	path := tempLock(t)
	require.NoError(t, probe(path, exclusive))
	require.NoError(t, lockfile.Remove(t.Context(), path))
	require.NoError(t, lockfile.Remove(t.Context(), path), "it is gone already")
	require.NoError(t, lockfile.Remove(t.Context(), filepath.Join(path, "missing", "lock")))
	requireEmpty(t, filepath.Dir(path))

	lock := hold(t, path, exclusive)
	require.NoError(t, lock.Remove())
	require.NoError(t, lock.Release())
	require.ErrorIs(t, lock.Remove(), fs.ErrClosed)
	requireEmpty(t, filepath.Dir(path))
}

func TestRemoveSparesWhatOthersHold(t *testing.T) {
	for _, opts := range []lockfile.Options{exclusive, shared} {
		path := tempLock(t)
		lock := hold(t, path, opts)
		require.ErrorIs(t, lockfile.Remove(t.Context(), path), lockfile.ErrLocked)
		require.NoError(t, lock.Check())
	}
	path := tempLock(t)
	other := hold(t, path, shared)
	require.ErrorContains(t, hold(t, path, shared).Remove(), "others may hold it too")
	require.NoError(t, other.Release())
	require.NoError(t, probe(path, exclusive), "a refused Remove still releases")
}

func TestRemoveNeverMakesTwoHolders(t *testing.T) {
	path := tempLock(t)
	var inside, removed atomic.Int32
	var users sync.WaitGroup
	for range 4 {
		users.Go(func() {
			for round := range 100 {
				lock, err := lockfile.Acquire(patient(t), path, exclusive)
				if !assert.NoError(t, err) {
					return
				}
				assert.EqualValues(t, 1, inside.Add(1))
				runtime.Gosched()
				assert.NoError(t, lock.Check())
				inside.Add(-1)
				if round%2 == 0 {
					assert.NoError(t, lock.Release())
				} else if err := lock.Remove(); !errors.Is(err, lockfile.ErrLocked) { // as on Windows, while it is open
					assert.NoError(t, err)
					removed.Add(1)
				}
			}
		})
	}
	users.Wait()
	if runtime.GOOS != "windows" {
		require.EqualValues(t, 200, removed.Load())
	}
}
