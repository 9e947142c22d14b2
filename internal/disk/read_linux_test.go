package disk

import (
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"
)

func TestReadNeverReturnsAPart(t *testing.T) {
	data, err := ReadAtMost(io.MultiReader(strings.NewReader("ab"), iotest.ErrReader(syscall.EIO)), 10)
	require.ErrorIs(t, err, syscall.EIO)
	require.Nil(t, data)
}

func TestReadFile(t *testing.T) {
	dir := t.TempDir()
	file, pipe := filepath.Join(dir, "file"), filepath.Join(dir, "pipe")
	require.NoError(t, os.WriteFile(file, []byte("four"), 0o600))
	require.NoError(t, syscall.Mkfifo(pipe, 0o600))

	data, err := ReadLimited(file, 4)
	require.NoError(t, err)
	require.Equal(t, "four", string(data))

	for path, want := range map[string]error{
		file: ErrTooLarge, pipe: ErrNotRegular, dir: ErrNotRegular, filepath.Join(dir, "absent"): fs.ErrNotExist,
	} {
		data, err := ReadLimited(path, 3)
		require.ErrorIs(t, err, want)
		require.ErrorContains(t, err, path)
		require.Nil(t, data)
	}
}
