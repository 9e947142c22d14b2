//go:build unix

package disk

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestWhatIsCreatedForWritersIsOpenToThoseOfItsParent(t *testing.T) {
	defer unix.Umask(unix.Umask(0o077))
	for parent, want := range map[fs.FileMode]fs.FileMode{
		0o755: 0o600, 0o770: 0o660, 0o777: 0o666, 0o777 | fs.ModeSticky: 0o600,
	} {
		dir := t.TempDir()
		require.NoError(t, os.Chmod(dir, parent))
		path := filepath.Join(dir, "a", "b", "lock")
		require.NoError(t, MkdirAllForWriters(Parent(path)))
		require.NoError(t, CreateForWriters(path))
		info, err := os.Stat(path)
		require.NoError(t, err)
		require.Equal(t, want, info.Mode(), "in %v", parent)
	}
}
