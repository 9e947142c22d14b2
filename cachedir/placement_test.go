//go:build unix

package cachedir

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/cachedir/internal/store"
)

func modeOf(t *testing.T, path string) fs.FileMode {
	t.Helper()
	info, err := os.Lstat(path)
	require.NoError(t, err)
	return info.Mode() & (fs.ModeType | fs.ModePerm)
}

func TestARenamedWorkspaceKeepsItsPackage(t *testing.T) {
	c := newCache(t, Options{})
	ws, _ := c.initRoot("a")
	renamed := Workspace{Dir: filepath.Join(t.TempDir(), "renamed")}
	require.NoError(t, os.Rename(ws.Dir, renamed.Dir))
	require.Equal(t, PruneReport{KeptBytes: providerSize}, c.prune(PruneOptions{MaxBytes: 1}), "removing it would free nothing")
	items, err := c.List(t.Context())
	require.NoError(t, err)
	require.True(t, items[0].InUse)
	require.Len(t, read(t, executable(renamed, "a")), providerSize)
}

func TestADeletionInOneWorkspaceHarmsNoOther(t *testing.T) {
	c := newCache(t, Options{})
	cleaned, _ := c.initRoot("a")
	other, _ := c.initRoot("a")
	require.NoError(t, os.Remove(executable(cleaned, "a")))
	require.Len(t, read(t, executable(other, "a")), providerSize)
	_, report := c.initRoot("a")
	require.Empty(t, report.Downloaded)
}

func TestLinksDoNotMakeTheStoreReadAPackageAgain(t *testing.T) {
	c := newCache(t, Options{})
	c.initRoot("a")
	stamp := c.glob("packages/*/*/*/*/*/*/stamp.json")[0]
	before := read(t, stamp)
	c.useOnce("a")
	c.useOnce("a")
	require.Equal(t, before, read(t, stamp))
}

func TestAWorkspaceOnAnotherFileSystemGetsACopy(t *testing.T) {
	dir, err := os.MkdirTemp("/dev/shm", "procsafe-test")
	if err != nil {
		t.Skip("no second file system:", err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	c := openAt(t, dir, Options{})
	c.initRoot("a")
	ws, report := c.initRoot("a")
	if store.IsLinked(filepath.Dir(executable(ws, "a"))) {
		t.Skip("TMPDIR is on that file system too")
	}
	require.Equal(t, []string{releaseOf("a").String()}, report.Reused)
	require.Equal(t, int64(providerSize), c.prune(PruneOptions{MaxBytes: 1}).FreedBytes)
	require.Len(t, read(t, executable(ws, "a")), providerSize)
	require.Equal(t, fs.FileMode(0o755), modeOf(t, executable(ws, "a")))
}

func TestAnEarlierReleasesLinkIsProtectedUntilAnInitConvertsIt(t *testing.T) {
	c := newCache(t, Options{})
	ws := c.initAsBefore("a", store.Hostname())
	require.Empty(t, c.prune(PruneOptions{MaxBytes: 1}).Removed)

	_, err := c.InitFunc(t.Context(), ws, func(context.Context, map[string]string) error { return nil })
	require.NoError(t, err)
	c.prune(PruneOptions{})
	require.Empty(t, c.glob("workspaces/*"))
	require.NoError(t, os.RemoveAll(c.dir))
	require.Len(t, read(t, executable(ws, "a")), providerSize)
	require.Equal(t, fs.FileMode(0o755), modeOf(t, executable(ws, "a")))
}

func TestTheCacheIsPrivateUnlessMadeForAGroup(t *testing.T) {
	private := fs.ModeDir | 0o700
	c := newCache(t, Options{})
	root := filepath.Join(c.dir, "_procsafe")
	require.Equal(t, private, modeOf(t, root))

	// As an earlier release left it. Another user may follow the workspace's link.
	ws := c.initAsBefore("a", store.Hostname())
	c.ensure("chart", 1)
	for _, dir := range []string{root, root + "/packages", root + "/entries"} {
		require.NoError(t, os.Chmod(dir, 0o755))
	}
	openAt(t, c.dir, Options{})
	require.Equal(t, private, modeOf(t, root+"/entries"))
	require.Equal(t, fs.ModeDir|0o755, modeOf(t, root)&modeOf(t, root+"/packages"))
	require.NoError(t, os.RemoveAll(ws.Dir))
	c.prune(PruneOptions{})
	openAt(t, c.dir, Options{})
	require.Equal(t, private, modeOf(t, root))

	shared := t.TempDir()
	require.NoError(t, os.Chmod(shared, fs.ModeSetgid|0o775))
	openAt(t, shared, Options{})
	require.Equal(t, fs.ModeDir|0o770, modeOf(t, shared+"/_procsafe"))
}

func TestAnEntryThatHasLostFilesIsFilledAgain(t *testing.T) {
	for name, cleanUp := range map[string]func(dir string) error{
		"all":    func(dir string) error { return errors.Join(os.RemoveAll(dir+"/bin"), os.Remove(dir+"/file")) },
		"one":    func(dir string) error { return os.Remove(dir + "/bin/tool") },
		"itself": os.RemoveAll,
		"unlisted": func(dir string) error {
			return errors.Join(os.Remove(dir+"/../names"), os.Remove(dir+"/bin/tool"), os.Remove(dir+"/file"))
		},
	} {
		c, fills := newCache(t, Options{}), 0
		ensure := func() string {
			entry, err := c.Ensure(t.Context(), "key", func(ctx context.Context, dir string) error {
				fills++
				write(t, dir+"/bin/tool", "tool")
				return fillWith(1)(ctx, dir)
			})
			require.NoError(t, err, name)
			require.NoError(t, entry.Release())
			return entry.Dir
		}
		require.NoError(t, cleanUp(ensure()))
		require.Equal(t, "tool", read(t, ensure()+"/bin/tool"), name)
		ensure()
		require.Equal(t, 2, fills, name)
	}
}

func TestAnEntryMayBeEmptyFromTheStart(t *testing.T) {
	c := newCache(t, Options{})
	for _, fill := range []func(context.Context, string) error{func(context.Context, string) error { return nil }, nil} {
		entry, err := c.Ensure(t.Context(), "key", fill)
		require.NoError(t, err)
		require.NoError(t, entry.Release())
	}
}
