package disk

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestWriteLeavesAnOpenReaderTheOldContent(t *testing.T) {
	path := filepath.Join(t.TempDir(), "record")
	require.NoError(t, Replace(path, []byte("old"), 0o600))
	reader, err := os.Open(path)
	require.NoError(t, err)
	defer reader.Close()

	written := make(chan error, 1)
	go func() { written <- ReplaceUnflushed(path, []byte("new"), 0o600) }()
	if runtime.GOOS != "windows" { // where the write waits for the reader
		require.Eventually(t, func() bool { return len(written) > 0 }, time.Minute, time.Millisecond)
	}

	seen, err := io.ReadAll(reader)
	require.NoError(t, errors.Join(err, reader.Close(), <-written))
	require.Equal(t, "old", string(seen))
	now, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Equal(t, "new", string(now))
}

func TestFailedWriteLeavesNoTemporaryFile(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.MkdirAll(filepath.Join(dir, "taken", "child"), 0o700))

	require.Error(t, Replace(filepath.Join(dir, "taken"), []byte("x"), 0o600))

	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Len(t, entries, 1)
}

func TestIsTempKnowsItsOwnNames(t *testing.T) {
	require.True(t, IsTemp(filepath.Base(TempPath("dir"))))
	require.False(t, IsTemp("record"))
}
