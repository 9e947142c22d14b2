package lockfile_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/gofrs/flock"
	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/lockfile"
)

func inspect(t *testing.T, path string) lockfile.Status {
	t.Helper()
	status, err := lockfile.Inspect(path)
	require.NoError(t, err)
	return status
}

func pids(holders []lockfile.Holder) (pids []int) {
	for _, holder := range holders {
		pids = append(pids, holder.PID)
	}
	return pids
}

func TestInspectCreatesNothing(t *testing.T) {
	dir := t.TempDir()
	require.Zero(t, inspect(t, filepath.Join(dir, "below", "lock")))
	slots, err := lockfile.InspectSlots(filepath.Join(dir, "slots"))
	require.NoError(t, err)
	require.Zero(t, slots)
	require.NoError(t, lockfile.CheckVolume(filepath.Join(dir, "not", "yet")))
	requireEmpty(t, dir)

	path := filepath.Join(dir, "lock")
	require.NoError(t, os.WriteFile(path, nil, 0o600))
	require.Zero(t, inspect(t, path))
	require.NoFileExists(t, path+".procsafe")
}

func TestInspectNamesHoldersAndWaitersInOrder(t *testing.T) {
	path := tempLock(t)
	lock := hold(t, path, shared)
	reader := start(t, "held", path, "shared")
	first, second := start(t, "waiting", path), start(t, "waiting", path)
	status := inspect(t, path)
	require.True(t, status.Held)
	require.Equal(t, []int{os.Getpid(), reader.cmd.Process.Pid}, pids(status.Holders))
	require.Equal(t, []int{first.cmd.Process.Pid, second.cmd.Process.Pid}, pids(status.Waiters))
	require.Equal(t, "helper", status.Waiters[0].Purpose)

	second.kill()
	first.kill()
	reader.kill()
	require.NoError(t, lock.Release())
	require.Zero(t, inspect(t, path))
}

func TestInspectSeesAnotherProgram(t *testing.T) {
	theirs := flock.New(tempLock(t))
	require.NoError(t, theirs.RLock())
	defer theirs.Close()
	require.Equal(t, lockfile.Status{Held: true}, inspect(t, theirs.Path()))
}

func TestInspectSlots(t *testing.T) {
	dir := t.TempDir()
	first, second := start(t, "held", dir, "slot"), start(t, "held", dir, "slot")
	waiter := start(t, "waiting", dir, "slot")
	status, err := lockfile.InspectSlots(dir)
	require.NoError(t, err)
	require.True(t, status.Held)
	require.Equal(t, []int{first.cmd.Process.Pid, second.cmd.Process.Pid}, pids(status.Holders))
	require.Equal(t, []int{waiter.cmd.Process.Pid}, pids(status.Waiters))
}
