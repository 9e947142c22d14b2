package lockfile_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/lockfile"

	"github.com/procsafe/procsafe/internal/testkit"
)

func TestWaiterLearnsTheHolder(t *testing.T) {
	path, link, before := tempLock(t), tempLock(t), time.Now()
	require.NoError(t, os.Symlink(path, link))
	holder := start(t, "held", path)
	host, err := os.Hostname()
	require.NoError(t, err)

	var log bytes.Buffer
	waiter := enqueue(t, link, lockfile.Options{Logger: slog.New(slog.NewTextHandler(&log, nil))})
	require.WithinRange(t, waiter.holder.Since, before, time.Now())
	require.Equal(t, lockfile.Holder{PID: holder.cmd.Process.Pid, Host: host, Purpose: "helper", Since: waiter.holder.Since}, waiter.holder)
	described := fmt.Sprintf("pid %d on %s", holder.cmd.Process.Pid, host)
	require.ErrorContains(t, waiter.abort(t), described)
	require.ErrorContains(t, probe(path, shared), described)
	require.Contains(t, log.String(), `msg="waiting for a lock"`)
	require.Contains(t, log.String(), described)
}

func TestSinceIsTheEndOfTheWait(t *testing.T) {
	path := tempLock(t)
	first := start(t, "held", path)
	second := enqueue(t, path, lockfile.Options{Purpose: "second"})
	require.Contains(t, outcome(t, path, "nowait"), `for "helper": `, "a waiter is no holder")
	released := time.Now()
	first.release(t)
	second.await(t)
	holder := enqueue(t, path, exclusive).holder
	require.Equal(t, "second", holder.Purpose)
	require.WithinRange(t, holder.Since, released, time.Now())
}

func TestHolderIsTheReaderThatRemains(t *testing.T) {
	path := tempLock(t)
	first := hold(t, path, lockfile.Options{Shared: true, Purpose: "first"})
	hold(t, path, lockfile.Options{Shared: true, Purpose: "second"})
	require.ErrorContains(t, probe(path, exclusive), `"first" and 1 more`)
	require.NoError(t, first.Release())
	require.Equal(t, "second", enqueue(t, path, exclusive).holder.Purpose)
}

func TestPurposeIsAnyText(t *testing.T) {
	for purpose, want := range map[string]string{
		"two\nlines \"ü\"":           "two\nlines \"ü\"",
		strings.Repeat("€", 9999):    strings.Repeat("€", 170),
		strings.Repeat("\x00", 9999): strings.Repeat("\x00", 512),
	} {
		path := filepath.Join(t.TempDir(), strings.Repeat("n", 255))
		hold(t, path, lockfile.Options{Purpose: purpose})
		holder := enqueue(t, path, exclusive).holder
		require.Equal(t, want, holder.Purpose)
		require.NotContains(t, holder.String(), "\n")
	}
}

func TestDeadHolderIsNotReported(t *testing.T) {
	path := tempLock(t)
	start(t, "held", path).kill()
	startFlock(t, path)
	waiter := enqueue(t, path, exclusive)
	require.Zero(t, waiter.holder)
	require.ErrorContains(t, waiter.abort(t), "an unknown process")
}

func startFlock(t *testing.T, path string) *process {
	t.Helper()
	if _, err := exec.LookPath("flock"); err != nil {
		t.Skip("flock(1) is not installed")
	}
	p := startCmd(t, exec.Command("flock", "-o", path, "sh", "-c", "echo held; exec cat"))
	p.expect(t, "held")
	t.Cleanup(func() { _, _ = p.input.Close(), p.cmd.Wait() })
	return p
}

func TestProcessesAreServedInOrder(t *testing.T) {
	path := tempLock(t)
	holder := start(t, "held", path, "shared")
	var waiters []*process
	for _, mode := range []string{"exclusive", "shared", "inherit", "exclusive", "shared"} {
		waiters = append(waiters, start(t, "waiting", path, mode))
	}
	require.ErrorIs(t, probe(path, shared), lockfile.ErrLocked, "NoWait must not starve a writer either")
	for _, waiter := range waiters {
		holder.release(t)
		waiter.expect(t, "held")
		holder = waiter
	}
}

func TestKilledHolderAndWaitersBlockNobody(t *testing.T) {
	path := tempLock(t)
	holder, first, second := start(t, "held", path), start(t, "waiting", path), start(t, "waiting", path)
	waiter := enqueue(t, path, exclusive)
	second.kill()
	first.kill()
	holder.kill()
	waiter.await(t)
}

func TestStoppedWaiterDelaysOthersOnce(t *testing.T) {
	t.Parallel()
	path := tempLock(t)
	lock := hold(t, path, exclusive)
	stopped := start(t, "waiting", path)
	stopped.stop(t)
	require.NoError(t, lock.Release())
	require.NoError(t, probe(path, exclusive))
	require.NoError(t, hold(t, path, exclusive).Release())

	lock = hold(t, path, lockfile.Options{OnWait: func(lockfile.Holder) { t.Error("delayed again") }})
	require.NoError(t, stopped.cmd.Process.Signal(syscall.SIGCONT))
	require.NoError(t, lock.Release())
	stopped.expect(t, "held")
}

func TestWriterKeepsItsPlaceWhileItWaits(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	path := tempLock(t)
	outer := hold(t, path, shared)
	writer := start(t, "waiting", path)

	ctx, cancel := context.WithTimeout(t.Context(), 4*time.Second) // many times the life of a ticket
	defer cancel()
	_, err := lockfile.Acquire(ctx, path, shared)
	require.ErrorIs(t, err, context.DeadlineExceeded)
	require.NoError(t, outer.Release())
	writer.expect(t, "held")
}

func TestSlotsAcrossProcesses(t *testing.T) {
	dir := t.TempDir()
	first, second := start(t, "held", dir, "slot"), start(t, "held", dir, "slot", "inherit")
	third := start(t, "waiting", dir, "slot")
	fourth := enqueueSlot(t, dir, 2)
	require.Equal(t, first.cmd.Process.Pid, fourth.holder.PID)
	second.kill()
	third.expect(t, "held")
	first.release(t)
	fourth.await(t)
}

// gVisor has no open file description locks, on which the side file rests.
func TestExclusionWithoutRangeLocks(t *testing.T) {
	for _, kind := range []string{"lock", "slot"} {
		path := tempLock(t)
		holder := start(t, "held", path, kind, "no-range-locks")
		if kind == "slot" {
			start(t, "held", path, kind, "no-range-locks")
		} else {
			status, err := lockfile.Inspect(path)
			require.NoError(t, err)
			require.Equal(t, lockfile.Status{Held: true}, status, "the holder is not known")
		}
		require.Contains(t, outcome(t, path, kind, "no-range-locks", "nowait"), lockfile.ErrLocked.Error())
		waiter := start(t, "waiting", path, kind, "no-range-locks")
		holder.kill()
		waiter.expect(t, "held")
		waiter.release(t)
	}
}
