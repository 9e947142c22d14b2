package tfrig

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/internal/cmdutil"
)

// LinkStandIn returns a new directory that has the procsafe program under its own name and the tool's.
func (r *Rig) LinkStandIn(t testing.TB, program string) string {
	t.Helper()
	dir := t.TempDir()
	for _, name := range []string{"procsafe", filepath.Base(r.Tool)} {
		require.NoError(t, os.Symlink(program, filepath.Join(dir, name)))
	}
	return dir
}

// FirstOnPath returns the entry that puts dir before the rest of env's PATH.
func FirstOnPath(dir string, env []string) string {
	return "PATH=" + dir + string(os.PathListSeparator) + cmdutil.Getenv(env, "PATH")
}
