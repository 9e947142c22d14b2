package disk

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

type record struct {
	Version int
	Count   int
}

func TestARecordIsAbsentTornNewerOrUnreadable(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "record")
	read := func() (record, bool, error) { return ReadRecord[record](path, 1) }
	_, found, err := read()
	require.NoError(t, err)
	require.False(t, found)

	require.NoError(t, WriteRecord(path, record{1, 7}))
	got, found, err := read()
	require.NoError(t, err)
	require.True(t, found)
	require.Equal(t, 7, got.Count)

	for _, torn := range []string{"", `{"version":1,"cou`, "\x00\x00", `{"count":7}`, `{"version":1,"count":"x"}`} {
		require.NoError(t, WriteFile(path, []byte(torn)))
		got, found, err = read()
		require.NoError(t, err, torn)
		require.False(t, found, torn)
		require.Zero(t, got)
	}

	require.NoError(t, WriteFile(path, []byte(`{"version":2,"count":"of another shape"}`)))
	_, _, err = read()
	require.ErrorContains(t, err, "format version 2")

	require.NoError(t, Remove(path))
	require.NoError(t, Remove(path))
	require.NoError(t, MkdirPrivate(path))
	_, _, err = read()
	require.Error(t, err)
}

func TestATornLineDoesNotSpoilTheNext(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log")
	require.NoError(t, WriteFile(path, []byte("whole\nto")))
	require.NoError(t, AppendLine(path, []byte("next")))
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Equal(t, "whole\nto\nnext\n", string(text))
}
