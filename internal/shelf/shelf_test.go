package shelf

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/lockfile"
)

func newShelf(t *testing.T) Shelf {
	root := t.TempDir()
	return Shelf{
		Root: root, Locks: filepath.Join(root, "locks"), Work: filepath.Join(root, "work"),
		Log: slog.New(slog.DiscardHandler),
	}
}

// build makes dir with one file of that name, ten bytes long.
func build(t *testing.T, dir, name string) string {
	require.NoError(t, os.MkdirAll(dir, 0o777))
	require.NoError(t, os.WriteFile(filepath.Join(dir, name), make([]byte, 10), 0o666))
	return dir
}

func hold(t *testing.T, s Shelf, key Key) *lockfile.Lock {
	lock, err := lockfile.Acquire(t.Context(), s.LockPath(key), lockfile.Options{Shared: true})
	require.NoError(t, err)
	t.Cleanup(func() { _ = lock.Release() })
	return lock
}

func stillHeld() error { return nil }

func TestOneOfManyFills(t *testing.T) {
	s := newShelf(t)
	dir := filepath.Join(s.Root, "items", "a")
	isWhole := func(context.Context) (bool, error) { return disk.Present(dir) }
	var fills atomic.Int32
	var callers sync.WaitGroup
	errs := make([]error, 8)
	for i := range errs {
		callers.Go(func() {
			errs[i] = s.FillOnce(t.Context(), "a", lockfile.Options{}, isWhole, func(_ context.Context, work string) error {
				fills.Add(1)
				return s.Publish(work, dir, stillHeld)
			})
		})
	}
	callers.Wait()
	require.NoError(t, errors.Join(errs...))
	require.EqualValues(t, 1, fills.Load())
	require.Empty(t, disk.Names(s.Work))
}

func TestOnlyReplaceTakesAnItemsPlaceAndOnlyUnderItsLock(t *testing.T) {
	s := newShelf(t)
	dir, next := build(t, filepath.Join(s.Root, "a"), "old"), build(t, s.WorkPath("a"), "new")
	lost := func() error { return lockfile.ErrLost }
	require.ErrorIs(t, s.Publish(next, dir, stillHeld), fs.ErrExist)
	require.ErrorIs(t, s.Publish(next, filepath.Join(s.Root, "b"), lost), lockfile.ErrLost)
	require.ErrorIs(t, s.Replace(next, dir, lost), lockfile.ErrLost)
	require.Equal(t, []string{"old"}, disk.Names(dir))

	require.NoError(t, s.Replace(next, dir, stillHeld))
	require.Equal(t, []string{"new"}, disk.Names(dir))
	require.Empty(t, disk.Names(s.Work))
}

func TestASweepTakesOnlyWhatHasNoOwner(t *testing.T) {
	s := newShelf(t)
	hold(t, s, "live")
	require.NoError(t, os.Mkdir(s.LockPath("unreadable"), 0o777))
	dirs := map[Key]string{}
	for _, owner := range []Key{"live", "unreadable", "dead", trashOwner} {
		dirs[owner] = build(t, s.WorkPath(owner), "half")
	}
	for _, dryRun := range []bool{true, false} {
		require.Len(t, disk.Names(s.Work), 4)
		swept, err := s.Sweep(t.Context(), dryRun, s.HasOwner)
		require.ErrorContains(t, err, "unreadable")
		require.Equal(t, []Item{{Dir: dirs["dead"], Size: 10}}, swept)
	}
	require.Len(t, disk.Names(s.Work), 2)
	require.DirExists(t, dirs["live"])

	_, err := s.NewWork(t.Context(), "live")
	require.NoError(t, err)
	require.NoDirExists(t, dirs["live"], "it was an earlier holder's")
	require.DirExists(t, dirs["unreadable"])
}

// stock returns items of ten bytes, of which the first was used an hour ago, the next two hours ago, and so on.
func stock(t *testing.T, s Shelf, now time.Time, names ...string) (items []Item) {
	for i, name := range names {
		dir := build(t, filepath.Join(s.Root, "items", name, "1.0"), "file")
		require.NoError(t, os.Chtimes(dir, time.Time{}, now.Add(-time.Duration(i+1)*time.Hour)))
		items = append(items, Item{Shelf: s, Dir: dir, Name: name, Size: 10, LastUse: disk.Modified(dir), Guard: Key(name)})
	}
	return items
}

func TestPruneTakesTheLeastRecentlyUsedFirst(t *testing.T) {
	for _, test := range []struct {
		limits        Limits
		removed, left []string
	}{
		{Limits{}, nil, []string{"a", "b", "c"}},
		{Limits{MaxBytes: 10}, []string{"c", "b"}, []string{"a"}},
		{Limits{MaxBytes: 10, DryRun: true}, []string{"c", "b"}, []string{"a", "b", "c"}},
		{Limits{UnusedFor: 150 * time.Minute}, []string{"c"}, []string{"a", "b"}},
	} {
		s := newShelf(t)
		test.limits.Now = time.Now()
		report, err := Prune(t.Context(), stock(t, s, test.limits.Now, "a", "b", "c"), test.limits, nil)
		require.NoError(t, err)
		var removed []string
		for _, item := range report.Removed {
			removed = append(removed, item.Name)
		}
		require.Equal(t, test.removed, removed)
		require.EqualValues(t, 30-10*len(removed), report.KeptBytes)
		require.Equal(t, test.left, disk.Names(filepath.Join(s.Root, "items")))
		require.Empty(t, disk.Names(s.Work))
	}
}

func TestPruneKeepsWhatIsUsedAfterItWasListed(t *testing.T) {
	s := newShelf(t)
	items := stock(t, s, time.Now(), "held", "linked", "used", "idle")
	hold(t, s, "held")
	items[1].InUse = true
	Use(items[2].Dir)
	_, err := Prune(t.Context(), items, Limits{MaxBytes: 1}, nil)
	require.NoError(t, err)
	require.Equal(t, []string{"held", "linked", "used"}, disk.Names(filepath.Join(s.Root, "items")))
}

func TestPruneStopsWithoutItsLock(t *testing.T) {
	s := newShelf(t)
	lock := hold(t, s, "prune")
	if err := os.Remove(s.LockPath("prune")); err != nil {
		t.Skip("a file that is open cannot be removed here:", err)
	}
	report, err := Prune(t.Context(), stock(t, s, time.Now(), "a"), Limits{MaxBytes: 1}, lock)
	require.ErrorIs(t, err, lockfile.ErrReplaced)
	require.Empty(t, report.Removed)
}
