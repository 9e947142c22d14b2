//go:build unix

package disk

import (
	"io/fs"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestOpenFlockedExcludesAndCreatesNothing(t *testing.T) {
	path := filepath.Join(t.TempDir(), "lock")
	_, err := OpenFlocked(path, unix.LOCK_EX)
	require.ErrorIs(t, err, fs.ErrNotExist)

	require.NoError(t, CreateForWriters(path))
	holder, err := OpenFlocked(path, unix.LOCK_EX)
	require.NoError(t, err)
	defer holder.Close()
	_, err = OpenFlocked(path, unix.LOCK_SH|unix.LOCK_NB)
	require.ErrorIs(t, err, unix.EWOULDBLOCK)
}
