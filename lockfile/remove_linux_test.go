package lockfile_test

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/lockfile"
)

func TestWaitersMoveToTheNewFile(t *testing.T) {
	path := tempLock(t)
	lock := hold(t, path, exclusive)
	waiter := start(t, "waiting", path)
	require.NoError(t, lock.Remove())
	waiter.expect(t, "held")
	require.ErrorIs(t, probe(path, shared), lockfile.ErrLocked)
	waiter.release(t)
}

func TestRemoveSparesAnotherFileOfThatName(t *testing.T) {
	path := tempLock(t)
	old := hold(t, path, exclusive)
	require.NoError(t, os.Remove(path))
	fresh := hold(t, path, exclusive)
	require.ErrorIs(t, old.Remove(), lockfile.ErrReplaced)
	require.NoError(t, fresh.Check())
	require.FileExists(t, path+".procsafe")
}

func TestRemoveSparesInheritedAndLinkedFiles(t *testing.T) {
	path := tempLock(t)
	require.ErrorContains(t, hold(t, path, lockfile.Options{Inherit: true}).Remove(), "others may hold it too")
	lock := hold(t, path, exclusive)
	require.NoError(t, os.Link(path, path+"2"))
	require.ErrorContains(t, lock.Remove(), "hard link")
	require.FileExists(t, path)
}

func TestRemoveSparesData(t *testing.T) {
	path := tempLock(t)
	require.NoError(t, os.WriteFile(path+".procsafe", []byte("somebody's notes"), 0o600))
	require.NoError(t, hold(t, path, exclusive).Remove())
	require.NoFileExists(t, path)
	require.FileExists(t, path+".procsafe")
}
