package lockfile_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/procsafe/procsafe/internal/testkit"
	"github.com/procsafe/procsafe/lockfile"
)

func TestChildKeepsInheritedLock(t *testing.T) {
	path := tempLock(t)
	lock := hold(t, path, lockfile.Options{Shared: true, Inherit: true})
	cmd := exec.Command("cat")
	cmd.ExtraFiles = []*os.File{lock.File()}
	heir := startCmd(t, cmd)
	startCmd(t, exec.Command("cat")) // inherits nothing
	require.NoError(t, lock.File().Close())
	require.NoError(t, lock.Release())
	require.Nil(t, lock.File())

	require.ErrorIs(t, probe(path, exclusive), lockfile.ErrLocked)
	heir.release(t)
	require.NoError(t, probe(path, exclusive))
}

func TestInheritedLockOutlivesKilledRunner(t *testing.T) {
	path := tempLock(t)
	heirInput, keepAlive, err := os.Pipe()
	require.NoError(t, err)
	defer keepAlive.Close()
	defer heirInput.Close()
	cmd := testkit.Helper("hold", path, "inherit", "bequeath")
	cmd.ExtraFiles = []*os.File{heirInput}
	runner := startCmd(t, cmd)
	runner.expect(t, "held")
	runner.kill()

	require.ErrorIs(t, probe(path, shared), lockfile.ErrLocked)
	waiter := enqueue(t, path, exclusive)
	require.NoError(t, keepAlive.Close())
	waiter.await(t)
}

// A child has a copy of every descriptor between fork and exec.
func TestNoWaitIgnoresForkedCopies(t *testing.T) {
	ctx, cancel := context.WithCancel(patient(t))
	var forkers sync.WaitGroup
	defer forkers.Wait()
	defer cancel()
	for range 3 {
		forkers.Go(func() {
			for ctx.Err() == nil {
				_ = exec.Command("true").Run()
			}
		})
	}
	path := tempLock(t)
	misled := 0
	for round := 0; round < 20000 && misled < 20; round++ {
		lock, err := lockfile.Acquire(ctx, path, lockfile.Options{Shared: true, Inherit: true})
		require.NoError(t, err)
		require.NoError(t, lock.Release())
		if !bareFlockSucceeds(t, path) {
			misled++
		}
		require.NoError(t, probe(path, exclusive))
	}
	if misled == 0 {
		t.Skip("no fork came at the moment that misleads a bare flock")
	}
}

func bareFlockSucceeds(t *testing.T, path string) bool {
	file, err := os.Open(path)
	require.NoError(t, err)
	defer file.Close()
	defer func() { _ = unix.Flock(int(file.Fd()), unix.LOCK_UN) }()
	return unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB) == nil
}

func TestNoWaitIgnoresCancelledWaits(t *testing.T) {
	path := tempLock(t)
	for i := range 100 {
		lock := hold(t, path, exclusive)
		_ = enqueue(t, path, lockfile.Options{Inherit: i%2 == 0}).abort(t)
		if i%20 == 0 {
			other := start(t, "waiting", path, "linger")
			require.NoError(t, other.input.Close())
			other.expect(t, "gave up")
		}
		require.NoError(t, lock.Release())
		require.NoError(t, probe(path, exclusive))
	}
}

// usage counts this process's descriptors below dir, and its threads that are
// blocked on a lock.
func usage(dir string) (descriptors, threads int) {
	links, _ := filepath.Glob("/proc/self/fd/*")
	for _, link := range links {
		if target, _ := os.Readlink(link); strings.HasPrefix(target, dir) {
			descriptors++
		}
	}
	calls, _ := filepath.Glob("/proc/self/task/*/syscall")
	for _, call := range calls {
		text, _ := os.ReadFile(call)
		number, _, _ := strings.Cut(string(text), " ")
		if number == strconv.Itoa(unix.SYS_FLOCK) || number == strconv.Itoa(unix.SYS_FCNTL) {
			threads++
		}
	}
	return descriptors, threads
}

func TestCancelledWaitsLeaveLittleAndThenNothing(t *testing.T) {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	path := filepath.Join(dir, "lock")
	holder := start(t, "held", path)
	for i := range 50 { // at the front
		_ = enqueue(t, path, lockfile.Options{Shared: i%2 == 0}).abort(t)
	}
	other := start(t, "waiting", path)
	var crowd []*pending
	for i := range 500 { // behind another process
		crowd = append(crowd, enqueue(t, path, lockfile.Options{Shared: i%2 == 0}))
	}
	for _, waiter := range crowd {
		_ = waiter.abort(t)
	}
	descriptors, threads := usage(dir)
	require.LessOrEqual(t, descriptors, 4)
	require.LessOrEqual(t, threads, 2)
	require.Positive(t, descriptors, "the count must see them")

	other.kill()
	holder.release(t)
	eventually(t, func() bool {
		descriptors, threads := usage(dir)
		return descriptors+threads == 0
	}, "nothing is left")
}
