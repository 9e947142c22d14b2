package lockfile_test

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"
	"weak"

	"github.com/gofrs/flock"
	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/lockfile"
)

func TestModes(t *testing.T) {
	for _, first := range []lockfile.Options{exclusive, shared} {
		for _, second := range []lockfile.Options{exclusive, shared} {
			path := tempLock(t)
			lock := hold(t, path, first)
			if first.Shared && second.Shared {
				require.NoError(t, probe(path, second))
				second.OnWait = func(lockfile.Holder) { t.Error("a reader waited for a reader") }
				hold(t, path, second)
				continue
			}
			require.ErrorIs(t, probe(path, second), lockfile.ErrLocked)
			waiter := enqueue(t, path, second)
			require.NoError(t, lock.Release())
			require.NoError(t, waiter.await(t).Check())
		}
	}
}

func TestExcludesGofrsFlock(t *testing.T) {
	path := tempLock(t)
	theirs := flock.New(path)
	require.NoError(t, theirs.Lock())
	require.ErrorIs(t, probe(path, shared), lockfile.ErrLocked)
	waiter := enqueue(t, path, exclusive)
	require.Zero(t, waiter.holder)
	require.NoError(t, theirs.Unlock())
	waiter.await(t)
	got, err := theirs.TryRLock()
	require.NoError(t, err)
	require.False(t, got)
}

func TestContext(t *testing.T) {
	path := tempLock(t)
	ctx, cancel := context.WithCancel(t.Context())
	lock, err := lockfile.Acquire(ctx, path, exclusive)
	require.NoError(t, err)
	cancel()
	require.ErrorIs(t, probe(path, shared), lockfile.ErrLocked, "a cancel must not release")

	brief, stop := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer stop()
	_, err = lockfile.Acquire(brief, path, exclusive)
	require.ErrorIs(t, err, context.DeadlineExceeded)
	require.NotErrorIs(t, err, context.Canceled)
	require.ErrorContains(t, err, path)

	require.NoError(t, lock.Release())
	_, err = lockfile.Acquire(ctx, path, exclusive)
	require.ErrorIs(t, err, context.Canceled, "even if the lock is free")
}

func TestSecondReleaseSparesTheNextHolder(t *testing.T) {
	path := tempLock(t)
	first := hold(t, path, exclusive)
	require.Nil(t, first.File())
	require.NoError(t, first.Release())
	hold(t, path, exclusive)
	require.NoError(t, first.Release())
	require.ErrorIs(t, first.Check(), fs.ErrClosed)
	require.ErrorIs(t, probe(path, shared), lockfile.ErrLocked)
}

func TestGarbageCollectorKeepsTheLock(t *testing.T) {
	ours, theirs := tempLock(t), tempLock(t)
	lock, err := lockfile.Acquire(t.Context(), ours, exclusive)
	require.NoError(t, err)
	ref := weak.Make(lock)
	require.NoError(t, flock.New(theirs).Lock())
	for probe(theirs, exclusive) != nil { // until the collector has freed gofrs's
		runtime.GC()
	}
	require.ErrorIs(t, probe(ours, exclusive), lockfile.ErrLocked)
	require.NoError(t, ref.Value().Release())
}

func TestDo(t *testing.T) {
	path, failure := tempLock(t), errors.New("failure")
	require.Same(t, failure, lockfile.Do(t.Context(), path, exclusive, func(context.Context) error {
		require.ErrorIs(t, probe(path, shared), lockfile.ErrLocked)
		return failure
	}))
	require.PanicsWithValue(t, "boom", func() {
		_ = lockfile.Do(t.Context(), path, exclusive, func(context.Context) error { panic("boom") })
	})
	require.NoError(t, probe(path, exclusive))
}

func TestReentry(t *testing.T) {
	path, other := tempLock(t), tempLock(t)
	var kept context.Context
	require.NoError(t, lockfile.Do(patient(t), path, shared, func(ctx context.Context) error {
		return lockfile.Do(ctx, other, exclusive, func(ctx context.Context) error {
			kept = ctx
			for _, opts := range []lockfile.Options{exclusive, shared, {NoWait: true}} {
				for _, again := range []string{path, other, filepath.Dir(path) + "/./lock"} {
					_, err := lockfile.Acquire(ctx, again, opts)
					require.ErrorIs(t, err, lockfile.ErrReentrant)
				}
			}
			return nil
		})
	}))
	require.NoError(t, lockfile.Do(kept, path, exclusive, func(context.Context) error { return nil }), "that Do is over")
}

func TestPanicInOnWaitLeavesTheQueue(t *testing.T) {
	path := tempLock(t)
	lock := hold(t, path, exclusive)
	require.Panics(t, func() {
		_, _ = lockfile.Acquire(patient(t), path, lockfile.Options{OnWait: func(lockfile.Holder) { panic("boom") }})
	})
	require.NoError(t, lock.Release())
	hold(t, path, exclusive)
}

func TestGoroutinesAreServedInOrder(t *testing.T) {
	path := tempLock(t)
	lock := hold(t, path, exclusive)
	var waiters []*pending
	for i := range 12 {
		waiters = append(waiters, enqueue(t, path, lockfile.Options{Shared: i%2 == 0}))
	}
	cancelled := map[int]bool{0: true, 5: true, 11: true}
	for i := range cancelled {
		_ = waiters[i].abort(t)
	}
	for i, waiter := range waiters {
		if !cancelled[i] {
			require.NoError(t, lock.Release())
			lock = waiter.await(t) // would hang if a later one had got in
		}
	}
}

func TestCancelledWriterAdmitsReaders(t *testing.T) {
	path := tempLock(t)
	hold(t, path, shared)
	writer := enqueue(t, path, exclusive)
	reader := enqueue(t, path, shared)
	_ = writer.abort(t)
	reader.await(t)
	require.NoError(t, probe(path, shared))
}

func TestContentIsNeverChanged(t *testing.T) {
	path, past := tempLock(t), time.Unix(1e9, 0)
	require.NoError(t, os.WriteFile(path, []byte("precious"), 0o444))
	require.NoError(t, os.Chtimes(path, past, past))
	before, err := os.Stat(path)
	require.NoError(t, err)
	for _, opts := range []lockfile.Options{shared, {Purpose: "purpose"}} {
		require.NoError(t, hold(t, path, opts).Release())
	}
	after, err := os.Stat(path)
	require.NoError(t, err)
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Equal(t, "precious", string(content))
	require.Equal(t, before.Mode(), after.Mode())
	require.True(t, after.ModTime().Equal(past))
}

func TestBadPaths(t *testing.T) {
	dir, file := t.TempDir(), tempLock(t)
	require.NoError(t, os.WriteFile(file, nil, 0o600))
	for path, want := range map[string]string{
		"":                                    "the path is empty",
		dir:                                   "is a directory",
		filepath.Join(file, "below"):          "directory",
		dir + "/" + strings.Repeat("n", 5000): "name",
		dir + "/nul\x00":                      "invalid",
	} {
		if runtime.GOOS == "windows" && (want == "directory" || want == "name") {
			want = filepath.Base(path) // Wine and Windows each have their own words for these
		}
		require.ErrorContains(t, probe(path, exclusive), want)
	}
}
