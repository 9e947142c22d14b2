package cachedir

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/internal/testkit"
	"github.com/procsafe/procsafe/lockfile"
)

func fillWithText(text string) func(context.Context, string) error {
	return func(_ context.Context, dir string) error { return os.WriteFile(dir+"/file", []byte(text), 0o666) }
}

func contentOf(t *testing.T, entry *Entry) string {
	data, err := os.ReadFile(entry.Dir + "/file")
	require.NoError(t, err)
	return string(data)
}

func ensured(t *testing.T, cache *Cache, key, text string) *Entry {
	entry, err := cache.Ensure(t.Context(), key, fillWithText(text))
	require.NoError(t, err)
	t.Cleanup(func() { _ = entry.Release() })
	return entry
}

func TestNilFunctionsAreErrors(t *testing.T) {
	cache := newCache(t, Options{})
	_, initErr := cache.Init(t.Context(), nil)
	_, funcErr := cache.InitFunc(t.Context(), Workspace{Dir: t.TempDir()}, nil)
	_, ensureErr := cache.Ensure(t.Context(), "key", nil)
	for _, err := range []error{initErr, funcErr, ensureErr, cache.Section(t.Context(), "key", nil)} {
		require.ErrorContains(t, err, "nil")
	}
}

func TestInvalidateSparesHolders(t *testing.T) {
	cache := newCache(t, Options{}).Cache
	require.NoError(t, cache.Invalidate(t.Context(), "unknown"))
	old := ensured(t, cache, "key", "1")
	require.NoError(t, cache.Invalidate(t.Context(), "key"))
	require.Equal(t, "2", contentOf(t, ensured(t, cache, "key", "2")))
	require.Equal(t, "2", contentOf(t, ensured(t, cache, "key", "3")))
	report, err := cache.Prune(t.Context(), PruneOptions{})
	require.NoError(t, err)
	require.Empty(t, report.Removed)
	require.Equal(t, "1", contentOf(t, old))

	require.NoError(t, old.Release())
	report, err = cache.Prune(t.Context(), PruneOptions{})
	require.NoError(t, err)
	require.Equal(t, []string{"key"}, report.Removed)
	items, err := cache.List(t.Context())
	require.NoError(t, err)
	require.Equal(t, []Item{{Kind: KindEntry, Name: "key", Bytes: 1, LastUse: items[0].LastUse, InUse: true}}, items)
}

func TestCredentialsInAKeyAreNeitherStoredNorReported(t *testing.T) {
	dir := t.TempDir()
	cache, err := Open(dir, Options{})
	require.NoError(t, err)
	for _, key := range []string{"https://ci:s3cr3t@example.test/chart.tgz", "https://s3cr3t@example.test/a", "get https://ci:a/s3cr3t@example.test/b?sig=s3cr3t now"} {
		require.NoError(t, ensured(t, cache, key, "1").Release())
	}
	out, _ := exec.Command("grep", "-rl", "s3cr3t", dir).Output()
	require.Empty(t, string(out))
	report, err := cache.Prune(t.Context(), PruneOptions{MaxBytes: 0, UnusedFor: 1})
	require.NoError(t, err)
	require.ElementsMatch(t, []string{"https://***@example.test/chart.tgz", "https://***@example.test/a", "get https://***@example.test/b?*** now"}, report.Removed)
}

func TestPruneOnAVolumeWithNothingFree(t *testing.T) {
	if !testkit.InOwnMounts(t) {
		return
	}
	for _, olderRelease := range []bool{false, true} {
		dir := testkit.Tmpfs(t, "size=2m,nr_inodes=400")
		cache, err := Open(dir, Options{})
		require.NoError(t, err)
		held := ensured(t, cache, "held", "1")
		for i := range 30 {
			require.NoError(t, ensured(t, cache, fmt.Sprint(i), "1").Release())
		}
		if olderRelease {
			require.NoError(t, os.RemoveAll(dir+"/_procsafe/reserve"))
		} else { // as after an earlier Prune
			locks, _ := filepath.Glob(dir + "/_procsafe/locks/*")
			for _, lock := range locks {
				_ = lockfile.Remove(t.Context(), strings.TrimSuffix(lock, ".procsafe"))
			}
		}
		require.ErrorIs(t, os.WriteFile(dir+"/bytes", make([]byte, 3<<20), 0o666), syscall.ENOSPC)
		for i := 0; err == nil; i++ {
			err = os.WriteFile(fmt.Sprint(dir, "/inode", i), nil, 0o666)
		}
		report, err := cache.Prune(t.Context(), PruneOptions{UnusedFor: 1})
		require.NoError(t, err)
		require.Len(t, report.Removed, 30)
		require.Equal(t, "1", contentOf(t, held))
	}
}

func TestModulesThatLinkToThemselvesAreReadOnce(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, errors.Join(os.Symlink(".", dir+"/a"), os.Symlink(".", dir+"/b")))
	config := "module \"a\" { source = \"./a\" }\nmodule \"b\" { source = \"./b\" }\n" + strings.Repeat("locals {}\n", 500_000)
	require.NoError(t, os.WriteFile(dir+"/main.tf", []byte(config), 0o666))
	ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience) // 2,000 readings take far longer
	defer cancel()
	_, err := newCache(t, Options{}).InitFunc(ctx, Workspace{Dir: dir}, func(context.Context, map[string]string) error { return nil })
	require.NoError(t, err)
}
