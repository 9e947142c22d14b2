package disk_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/internal/disk"
)

// What happens between hosts is tested by make test-nfs.
func TestLocalDisk(t *testing.T) {
	dir, past := t.TempDir(), time.Unix(1e9, 0)
	if disk.IsRemote(dir) {
		t.Skip("the temporary directory is on a network volume")
	}
	require.NoError(t, os.Chtimes(dir, past, past))
	modified := func() time.Time {
		info, err := os.Stat(dir)
		require.NoError(t, err)
		return info.ModTime()
	}
	now, err := disk.Now(dir)
	require.NoError(t, err)
	require.True(t, modified().Equal(past), "Now writes nothing here")

	require.NoError(t, disk.Touch(dir))
	require.WithinDuration(t, now, modified(), time.Minute)
	missing := filepath.Join(dir, "no", "such")
	require.ErrorIs(t, disk.Touch(missing), fs.ErrNotExist)
	require.NoError(t, disk.Refresh(missing))
}
