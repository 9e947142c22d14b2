//go:build unix

package cachedir

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/cachedir/internal/store"
	"github.com/procsafe/procsafe/cachedir/internal/workspace"
	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/lockfile"
)

// The fixture has one provider that a remote module needs, one entry, a
// workspace of another host, and a dead init's stage.
func TestFormatVersion1(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS("testdata/format-v1")))
	release := filepath.Join(dir, "_procsafe/packages/example.com/test/a/1.0.0")
	if store.Platform != "linux_amd64" {
		require.NoError(t, os.Rename(filepath.Join(release, "linux_amd64"), filepath.Join(release, store.Platform)))
	}
	c := openAt(t, dir, Options{MustExist: true})
	// A module's zip keeps no modes.
	require.NoError(t, os.Chmod(c.glob("packages/*/*/*/*/*/*/files/*")[0], 0o555))

	report := c.prune(PruneOptions{MaxBytes: 1, DryRun: true})
	require.Contains(t, report.Removed, "tool 1.0")
	require.True(t, strings.HasPrefix(report.Removed[0], "work/init-"))
	require.Equal(t, store.Platform == "linux_amd64", report.KeptBytes == providerSize, "the other host's workspace keeps it")

	ws := Workspace{Dir: t.TempDir(), Env: isolated}
	write(t, filepath.Join(ws.Dir, "main.tf"), `module "m" { source = "example.com/test/m/any" }`)
	initialised, err := c.InitFunc(t.Context(), ws, func(ctx context.Context, env map[string]string) error {
		require.Empty(t, c.glob("locks/module-*"), "the module's needs are remembered")
		return install(ctx, ws, env, "a")
	})
	require.NoError(t, err)
	require.Equal(t, []string{releaseOf("a").String()}, initialised.Reused)
	require.Contains(t, read(t, filepath.Join(ws.Dir, workspace.LockName)), "zh:")

	entry, err := c.Ensure(t.Context(), "tool 1.0", nil)
	require.NoError(t, err)
	require.Equal(t, "a tool\n", read(t, filepath.Join(entry.Dir, "tool")))
	require.NoError(t, entry.Release())
	require.Empty(t, c.glob("work/*"))
}

func TestAnUnknownFormatIsRefusedAndLeftAlone(t *testing.T) {
	for text, message := range map[string]string{`{"version":2,"id":7}`: "format version 2", "{": "names no format version"} {
		c := newCache(t, Options{})
		write(t, c.glob("format.json")[0], text)
		write(t, filepath.Join(c.dir, "_procsafe/work/unknown"), "")
		before, err := store.StampOf(c.dir)
		require.NoError(t, err)

		_, err = Open(c.dir, Options{})
		require.ErrorContains(t, err, message)
		_, err = c.Prune(t.Context(), PruneOptions{})
		require.ErrorContains(t, err, message)
		after, err := store.StampOf(c.dir)
		require.NoError(t, err)
		require.Equal(t, before, after)
	}
}

func TestMustExist(t *testing.T) {
	dir := t.TempDir()
	for _, path := range []string{dir, filepath.Join(dir, "missing")} {
		_, err := Open(path, Options{MustExist: true})
		require.ErrorIs(t, err, fs.ErrNotExist)
	}
	require.Empty(t, disk.Names(dir))

	openAt(t, dir, Options{})
	c := openAt(t, dir, Options{MustExist: true})
	require.NoError(t, os.RemoveAll(dir))
	_, err := c.InitFunc(t.Context(), newRoot(t), nil)
	require.ErrorContains(t, err, "MustExist")
	require.NoDirExists(t, dir)
}

func TestAnEmptiedCacheIsNoticed(t *testing.T) {
	c := newCache(t, Options{})
	c.initRoot("a")
	require.ErrorIs(t, c.Section(t.Context(), "key", func(context.Context) error { return os.RemoveAll(c.dir) }), lockfile.ErrReplaced)

	ws, report := c.initRoot("a")
	require.Len(t, report.Downloaded, 1)
	require.FileExists(t, executable(ws, "a"))
	require.Equal(t, 1, strings.Count(c.log.String(), "level=WARN msg=\"the cache directory was emptied or replaced\""))

	_, err := c.Ensure(t.Context(), "key", func(_ context.Context, dir string) error {
		require.NoError(t, os.RemoveAll(c.dir))
		return os.MkdirAll(filepath.Join(dir, "second half"), 0o777)
	})
	require.ErrorContains(t, err, "emptied or replaced")
	require.Empty(t, c.glob("entries/*"))
}

func TestOpenRefusesWhatIsNoDirectory(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	write(t, file, "mine")
	for _, dir := range []string{"", file} {
		_, err := Open(dir, Options{})
		require.Error(t, err)
	}
	require.Equal(t, "mine", read(t, file))
}
