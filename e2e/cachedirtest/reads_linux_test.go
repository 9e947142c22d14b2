package cachedirtest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/e2e/internal/registry"
	"github.com/procsafe/procsafe/e2e/internal/tfrig"
	"github.com/procsafe/procsafe/internal/testkit"
)

// bytesRead runs an init on the cache. The kernel adds what a process has read to the count
// of the parent that reaps it, so the shell's covers the runner and the tool.
func (w *world) bytesRead(dir string) (count int64) {
	runner := w.runner(dir)
	cmd := exec.Command("sh", append([]string{"-c", `"$@" && cat /proc/$$/io`, "sh"}, runner.Args...)...)
	cmd.Dir, cmd.Env, cmd.Stderr = runner.Dir, runner.Env, runner.Stderr
	out, err := cmd.Output()
	require.NoError(w.t, err)
	_, err = fmt.Sscanf(string(out), "rchar: %d", &count)
	require.NoError(w.t, err)
	return count
}

func TestAWarmInitReadsAProviderNoMoreThanTheToolMust(t *testing.T) {
	t.Parallel()
	if _, err := os.Stat("/proc/self/io"); err != nil {
		t.Skip("this kernel does not count reads")
	}
	heavy := registry.Package{Name: "heavy", Version: "1.0.0"}
	for tool, want := range map[testkit.Tool]int64{testkit.Terraform: 2, testkit.Tofu: 1} {
		t.Run(tool.String(), func(t *testing.T) {
			w := newWorld(t, tool, heavy)
			// Neither this name nor the header below tells which tool it is.
			renamed := filepath.Join(t.TempDir(), "tool")
			require.NoError(t, os.Symlink(w.rig.Tool, renamed))
			w.rig.Tool = renamed
			lock := w.fullEntry(heavy)
			w.init(w.root(lock, tfrig.Requires(heavy)))

			dir := w.root(lock, tfrig.Requires(heavy))
			count := w.bytesRead(dir)
			provider, err := os.Stat(installed(dir, heavy))
			require.NoError(t, err)
			t.Logf("read %d bytes for a provider of %d", count, provider.Size())
			require.Equal(t, want, count/provider.Size())
			require.Equal(t, 1, w.reg.Downloads())
			requireNoBrokenLink(t, dir)
		})
	}
}
