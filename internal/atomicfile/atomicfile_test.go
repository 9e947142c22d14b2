package atomicfile

import (
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestWriteLeavesAnOpenReaderTheOldContent(t *testing.T) {
	path := filepath.Join(t.TempDir(), "record")
	require.NoError(t, Write(path, []byte("old"), 0o600))
	reader, err := os.Open(path)
	require.NoError(t, err)
	defer reader.Close()

	require.NoError(t, WriteNoSync(path, []byte("new"), 0o600))

	seen, err := io.ReadAll(reader)
	require.NoError(t, err)
	require.Equal(t, "old", string(seen))
	now, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Equal(t, "new", string(now))
}

func TestFailedWriteLeavesNoTemporaryFile(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.MkdirAll(filepath.Join(dir, "taken", "child"), 0o700))

	require.Error(t, Write(filepath.Join(dir, "taken"), []byte("x"), 0o600))

	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Len(t, entries, 1)
}

func TestIsTempKnowsItsOwnNames(t *testing.T) {
	require.True(t, IsTemp(filepath.Base(TempPath("dir"))))
	require.False(t, IsTemp("record"))
}
