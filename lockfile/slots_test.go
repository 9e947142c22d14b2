package lockfile_test

import (
	"context"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/lockfile"
)

func holdSlot(t *testing.T, dir string, n int) *lockfile.Lock {
	t.Helper()
	lock, err := lockfile.AcquireSlot(patient(t), dir, n, exclusive)
	require.NoError(t, err)
	t.Cleanup(func() { _ = lock.Release() })
	return lock
}

func enqueueSlot(t *testing.T, dir string, n int) *pending {
	t.Helper()
	return enqueueFunc(t, exclusive, func(ctx context.Context, opts lockfile.Options) (*lockfile.Lock, error) {
		return lockfile.AcquireSlot(ctx, dir, n, opts)
	})
}

func TestWhicheverSlotFreesFirst(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new")
	locks := []*lockfile.Lock{holdSlot(t, dir, 3), holdSlot(t, dir, 3), holdSlot(t, dir, 3)}
	_, err := lockfile.AcquireSlot(t.Context(), dir, 3, lockfile.Options{NoWait: true})
	require.ErrorIs(t, err, lockfile.ErrLocked)

	cancelled := enqueueSlot(t, dir, 3)
	waiters := []*pending{enqueueSlot(t, dir, 3), enqueueSlot(t, dir, 3), enqueueSlot(t, dir, 3)}
	_ = cancelled.abort(t)
	for turn, slot := range []int{1, 2, 0} {
		require.NoError(t, locks[slot].Release())
		waiters[turn].await(t)
	}
}

func TestSlotsCapTheHolders(t *testing.T) {
	dir := t.TempDir()
	var inside atomic.Int32
	var wg sync.WaitGroup
	for range 12 {
		wg.Go(func() {
			for range 5 {
				lock, err := lockfile.AcquireSlot(patient(t), dir, 3, exclusive)
				if !assert.NoError(t, err) {
					return
				}
				assert.LessOrEqual(t, inside.Add(1), int32(3))
				time.Sleep(time.Millisecond) // the work
				inside.Add(-1)
				assert.NoError(t, lock.Release())
			}
		})
	}
	wg.Wait()
}

func TestLargerCapDoesNotQueueBehindSmaller(t *testing.T) {
	dir := t.TempDir()
	holdSlot(t, dir, 1)
	enqueueSlot(t, dir, 1)
	holdSlot(t, dir, 2)
}

func TestSlotHeldByEnclosingDo(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, lockfile.Do(patient(t), filepath.Join(dir, "slot-0"), exclusive, func(ctx context.Context) error {
		_, err := lockfile.AcquireSlot(ctx, dir, 1, exclusive)
		require.ErrorIs(t, err, lockfile.ErrReentrant)
		lock, err := lockfile.AcquireSlot(ctx, dir, 2, exclusive)
		require.NoError(t, err)
		return lock.Release()
	}))
}

func TestBadSlotArguments(t *testing.T) {
	_, err := lockfile.AcquireSlot(t.Context(), t.TempDir(), 0, exclusive)
	require.ErrorContains(t, err, "at least 1")
	_, err = lockfile.AcquireSlot(t.Context(), t.TempDir(), 2, shared)
	require.ErrorContains(t, err, "cannot be shared")
	_, err = lockfile.AcquireSlot(t.Context(), "", 2, exclusive)
	require.ErrorContains(t, err, "the path is empty")
}
