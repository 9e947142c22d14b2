//go:build unix

package gitmirror

import (
	"io/fs"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAnEarlierReleasesMirrorsAreClosed(t *testing.T) {
	s := Store{Dir: t.TempDir()}
	want := map[string]fs.FileMode{turnsDir: 0o700, loansDir: 0o700, "a-b.git": 0o700, "callers.git": 0o755}
	for name := range want {
		require.NoError(t, os.Mkdir(s.path(name), 0o700))
		require.NoError(t, os.Chmod(s.path(name), 0o755))
	}
	require.NoError(t, os.WriteFile(s.path("a-b.git", manifestFile), nil, 0o644))
	s.makePrivate()
	for name, mode := range want {
		info, err := os.Stat(s.path(name))
		require.NoError(t, err)
		require.Equal(t, mode, info.Mode().Perm(), name)
	}
}
