package cachedirtest

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/e2e/internal/registry"
	"github.com/procsafe/procsafe/e2e/internal/tfrig"
)

// modes returns those of all that lies in a workspace's directory of a release.
func modes(t *testing.T, dir string) map[string]fs.FileMode {
	found := map[string]fs.FileMode{}
	require.NoError(t, filepath.Walk(filepath.Dir(installed(dir, alpha)), func(path string, info fs.FileInfo, err error) error {
		if err == nil {
			found[path[len(dir):]] = info.Mode()
		}
		return err
	}))
	return found
}

func TestAWorkspaceOutlivesTheCache(t *testing.T) {
	config := tfrig.Uses(alpha)
	forEachTool(t, []registry.Package{alpha}, func(t *testing.T, w *world) {
		plain, cold := w.root("", config), w.root("", config)
		_, err := w.rig.Run(plain, "init")
		require.NoError(t, err)
		w.init(cold)
		warm := w.root(lockOf(t, cold), config)
		w.init(warm)
		require.Equal(t, modes(t, plain), modes(t, cold))
		require.Equal(t, modes(t, plain), modes(t, warm))

		plugins := filepath.Join(w.rig.EnvMap()["HOME"], ".terraform.d/plugins")
		require.NoError(t, os.MkdirAll(plugins, 0o755))
		require.NoError(t, exec.Command("cp", "-r", warm+"/.terraform/providers/.", plugins).Run())
		require.NoError(t, os.RemoveAll(w.dir))
		w.reg.ResetDownloads()
		w.init(w.root("", config))
		require.Zero(t, w.reg.Downloads(), "the copy serves as a mirror")

		require.NoError(t, os.RemoveAll(plugins))
		require.NoError(t, os.Remove(filepath.Join(cold, lockName)))
		_, err = w.rig.Run(cold, "init")
		require.NoError(t, err)
	})
}

func TestOurInitWritesThroughNoHardLink(t *testing.T) {
	config := tfrig.Uses(alpha)
	forEachTool(t, []registry.Package{alpha}, func(t *testing.T, w *world) {
		dir, mirror := w.root("", config), t.TempDir()
		w.init(dir)
		_, err := w.rig.Run(dir, "providers", "mirror", mirror)
		require.NoError(t, err)
		shared := filepath.Join(w.stored()[0], "files", alpha.Executable())
		before, err := os.Stat(shared)
		require.NoError(t, err)

		require.NoError(t, os.Remove(filepath.Join(dir, lockName)))
		w.init(dir, "-plugin-dir="+mirror) // which is not seeded, and so unpacks
		after, err := os.Stat(shared)
		require.NoError(t, err)
		require.Equal(t, before.ModTime(), after.ModTime())
		require.FileExists(t, installed(dir, alpha))
	})
}

func TestTheUsersPluginCacheIsFilledAndUsed(t *testing.T) {
	config := tfrig.Uses(alpha)
	forEachTool(t, []registry.Package{alpha}, func(t *testing.T, w *world) {
		first := w.root("", config)
		w.init(first)
		lock, users := lockOf(t, first), t.TempDir()
		w.rig.Env = append(w.rig.Env, "TF_PLUGIN_CACHE_DIR="+users)
		w.init(w.root(lock, config))

		require.NoError(t, os.RemoveAll(w.dir))
		w.reg.ResetDownloads()
		for _, args := range [][]string{nil, {"-plugin-dir=" + users}} {
			dir := w.root(lock, config)
			w.init(dir, args...)
			require.Equal(t, read(t, installed(first, alpha)), read(t, installed(dir, alpha)))
			require.Equal(t, lock, lockOf(t, dir))
			requireNoBrokenLink(t, dir)
		}
		require.Zero(t, w.reg.Downloads())
	})
}
