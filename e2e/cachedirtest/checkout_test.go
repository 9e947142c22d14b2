package cachedirtest

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/cachedir"
	"github.com/procsafe/procsafe/e2e/internal/registry"
	"github.com/procsafe/procsafe/e2e/internal/tfrig"
	"github.com/procsafe/procsafe/internal/testkit"
)

func TestALockFileThatArrivesWithAModuleTeachesNothing(t *testing.T) {
	w := newWorld(t, testkit.Terraform, alpha, beta)
	config := tfrig.Uses(alpha)
	want := w.plain("", config)
	module := w.root(entry(alpha, append(w.zipHashes(alpha), w.reg.Archive(beta, registry.Native).H1)...))
	linked := w.root("", config, fmt.Sprintf("module \"m\" {\n  source = %q\n}\n", module))
	require.NoError(t, os.Symlink(filepath.Join(".terraform/modules/m", lockName), filepath.Join(linked, lockName)))
	w.init(linked)

	dir := w.root("", config)
	w.init(dir)
	require.Equal(t, want, lockOf(t, dir))
}

func TestAnUndeclaredPluginDirIsNotShared(t *testing.T) {
	forEachTool(t, []registry.Package{alpha}, func(t *testing.T, w *world) {
		dir := w.root("", tfrig.Uses(alpha))
		zip := filepath.Join(dir, "vendor", alpha.Source(), "terraform-provider-alpha_1.0.0_"+registry.Native+".zip")
		write(t, zip, read(t, w.reg.Archive(alpha, registry.Foreign).Path))
		_, err := w.cache.InitFunc(t.Context(), cachedir.Workspace{Dir: dir, Env: w.rig.Env}, func(_ context.Context, extraEnv map[string]string) error {
			return withEnv(w.rig.Command(dir, "init", "-plugin-dir=vendor"), extraEnv).Run()
		})
		require.NoError(t, err)
		require.Empty(t, w.stored())
		require.FileExists(t, installed(dir, alpha))
	})
}

func withEnv(cmd *exec.Cmd, extraEnv map[string]string) *exec.Cmd {
	for name, value := range extraEnv {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	return cmd
}
