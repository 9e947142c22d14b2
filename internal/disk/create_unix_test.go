//go:build unix

package disk_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/internal/disk"
)

const shared = fs.ModeSetgid | 0o770

func enter(t *testing.T, mode fs.FileMode, umask int) {
	t.Chdir(t.TempDir())
	require.NoError(t, os.Chmod(".", mode))
	old := syscall.Umask(umask)
	t.Cleanup(func() { syscall.Umask(old) })
}

func modeOf(t *testing.T, path string) fs.FileMode {
	info, err := os.Stat(path)
	require.NoError(t, err)
	return info.Mode() &^ fs.ModeDir
}

func TestModes(t *testing.T) {
	for _, c := range []struct{ parent, dir, file fs.FileMode }{
		{shared, shared, 0o660},
		{shared | 0o007, shared, 0o660},
		{shared | fs.ModeSticky, shared, 0o660},
		{0o700, 0o700, 0o600},
		{0o775, 0o700, 0o600},
		{0o777 | fs.ModeSticky, 0o700, 0o600},
	} {
		t.Run(c.parent.String(), func(t *testing.T) {
			enter(t, c.parent, 0o077)
			require.NoError(t, disk.MkdirAll("a/b/", 0o777))
			for _, dir := range []string{"a", "a/b"} {
				require.Equal(t, c.dir, modeOf(t, dir), dir)
			}
			for path, flag := range map[string]int{"new": os.O_EXCL, "a/b/log": os.O_APPEND} {
				file, err := disk.OpenFile(path, os.O_WRONLY|os.O_CREATE|flag, 0o600)
				require.NoError(t, err)
				_, err = file.WriteString("text")
				require.NoError(t, err)
				require.NoError(t, file.Close())
				require.Equal(t, c.file, modeOf(t, path), path)
			}
			require.NoError(t, disk.Replace("record", nil, 0o666))
			require.Equal(t, c.file, modeOf(t, "record"))
			left, err := filepath.Glob(disk.TempPrefix + "*")
			require.NoError(t, err)
			require.Empty(t, left)
		})
	}
}

func TestWhatExistsStaysAsItIs(t *testing.T) {
	enter(t, shared, 0o077)
	require.NoError(t, os.Mkdir("private", 0o700))
	require.NoError(t, os.WriteFile("secret", []byte("kept"), 0o600))

	require.ErrorIs(t, disk.Mkdir("private", 0o777), fs.ErrExist)
	require.NoError(t, disk.MkdirAll("private/below", 0o777))
	require.ErrorIs(t, disk.MkdirAll("secret", 0o777), syscall.ENOTDIR)
	require.Error(t, disk.MkdirAll("", 0o777))
	_, err := disk.OpenFile("secret", os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	require.ErrorIs(t, err, fs.ErrExist)
	file, err := disk.OpenFile("secret", os.O_WRONLY|os.O_CREATE, 0o666)
	require.NoError(t, err)
	require.NoError(t, file.Close())

	for _, path := range []string{"private", "private/below", "secret"} {
		require.Zero(t, modeOf(t, path)&0o077, path)
	}
	entries, err := os.ReadDir(".")
	require.NoError(t, err)
	require.Len(t, entries, 2)
}

func TestShareTree(t *testing.T) {
	enter(t, shared, 0o077)
	require.NoError(t, os.MkdirAll("tree/bin", 0o777))
	require.NoError(t, os.WriteFile("tree/bin/tool", nil, 0o555))
	require.NoError(t, os.WriteFile("secret", nil, 0o600))
	require.NoError(t, os.Symlink("../secret", "tree/link"))

	require.NoError(t, disk.ShareTree("tree/bin"))
	require.Equal(t, fs.FileMode(0o500), modeOf(t, "tree/bin/tool"), "its parent is private")
	require.NoError(t, disk.ShareTree("tree"))
	require.Equal(t, shared, modeOf(t, "tree/bin"))
	require.Equal(t, fs.FileMode(0o550), modeOf(t, "tree/bin/tool"))
	require.Equal(t, fs.FileMode(0o600), modeOf(t, "secret"))
}
