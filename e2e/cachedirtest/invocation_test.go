package cachedirtest

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hashicorp/terraform-exec/tfexec"
	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/cachedir"
	"github.com/procsafe/procsafe/e2e/internal/registry"
	"github.com/procsafe/procsafe/e2e/internal/tfrig"
	"github.com/procsafe/procsafe/internal/testkit"
)

func TestChdirAndDataDirWithRelativePaths(t *testing.T) {
	config := tfrig.Uses(alpha)
	forEachTool(t, []registry.Package{alpha}, func(t *testing.T, w *world) {
		want := w.plain("", config)
		current, err := os.Getwd()
		require.NoError(t, err)
		for range 2 {
			dir := w.root("", config)
			parent, err := filepath.Rel(current, filepath.Dir(dir))
			require.NoError(t, err)
			_, err = w.cache.Init(t.Context(), func() *exec.Cmd {
				cmd := w.rig.Command(parent, "-chdir="+filepath.Base(dir), "init")
				cmd.Env = append(cmd.Env, "TF_DATA_DIR=my data", "TF_CLI_ARGS=-no-color")
				return cmd
			})
			require.NoError(t, err, outputOf(err))
			require.Equal(t, want, lockOf(t, dir))
			require.FileExists(t, strings.Replace(installed(dir, alpha), ".terraform", "my data", 1))
		}
		require.Equal(t, 1, w.reg.Downloads())
	})
}

func TestAnInheritedCacheCannotBypassTheStage(t *testing.T) {
	config := tfrig.Uses(alpha)
	forEachTool(t, []registry.Package{alpha}, func(t *testing.T, w *world) {
		want := w.plain("", config)
		other := t.TempDir()
		planted := filepath.Join(other, alpha.Source(), alpha.Version, registry.Native, alpha.Executable())
		write(t, planted, "stale")
		w.rig.Env = append(w.rig.Env, "TF_PLUGIN_CACHE_DIR="+other, "TF_PLUGIN_CACHE_MAY_BREAK_DEPENDENCY_LOCK_FILE=true")
		require.NoError(t, w.rig.Configure(fmt.Sprintf("plugin_cache_dir = %q\nplugin_cache_may_break_dependency_lock_file = true\n", other)))
		for range 2 {
			dir := w.root("", config)
			w.init(dir)
			require.Equal(t, want, lockOf(t, dir))
		}
		require.Equal(t, "stale", read(t, planted))
		require.Equal(t, 1, w.reg.Downloads())
	})
}

func TestAPlainPluginCacheCanBeOpened(t *testing.T) {
	config := tfrig.Uses(alpha)
	forEachTool(t, []registry.Package{alpha}, func(t *testing.T, w *world) {
		w.rig.Env = append(w.rig.Env, "TF_PLUGIN_CACHE_DIR="+w.dir)
		plainUser := w.root("", config)
		_, err := w.rig.Run(plainUser, "init")
		require.NoError(t, err)

		w.init(w.root("", config))
		w.plain(lockOf(t, plainUser), config)
		_, err = w.cache.Prune(t.Context(), cachedir.PruneOptions{MaxBytes: 1})
		require.NoError(t, err)
		_, err = w.rig.Run(w.root(lockOf(t, plainUser), config), "init")
		require.NoError(t, err)
		require.Zero(t, w.reg.Downloads(), "the plain cache still serves")
		require.FileExists(t, installed(plainUser, alpha))
	})
}

func TestProvidersOfChildModules(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"local", "remote"} {
		t.Run(kind, func(t *testing.T) {
			w := newWorld(t, testkit.Terraform, alpha, beta)
			// An absolute path is fetched like any remote source.
			source := w.root("", tfrig.Uses(anyVersion(alpha)))
			if kind == "local" {
				source = "../" + filepath.Base(source)
			}
			config := fmt.Sprintf("module \"child\" {\n  source = %q\n}\n", source)
			want := w.plain("", config)
			dirs := []string{w.root("", config), w.root("", config), w.root("", config, tfrig.Uses(beta))}
			w.initAll(dirs)
			require.Equal(t, []string{alpha.String()}, w.init(w.root("", config)).Reused)
			require.Equal(t, want, lockOf(t, dirs[0]))
			require.Equal(t, want, lockOf(t, dirs[1]))
			require.Equal(t, 1, w.reg.Downloads(alpha), w.log)
			w.plan(dirs[2])
		})
	}
}

func TestInitFuncWithTerraformExec(t *testing.T) {
	w := newWorld(t, testkit.Terraform, alpha)
	config := tfrig.Uses(alpha)
	want := w.plain("", config)
	w.failFirst(registry.Download, registry.Fault{Status: 503})
	for _, wantReport := range []cachedir.Report{{Attempts: 2, Downloaded: []string{alpha.String()}}, {Attempts: 1, Reused: []string{alpha.String()}}} {
		dir := w.root("", config)
		tf, err := tfexec.NewTerraform(dir, w.rig.Tool)
		require.NoError(t, err)
		base := tfexec.CleanEnv(w.rig.EnvMap())
		report, err := w.cache.InitFunc(t.Context(), cachedir.Workspace{Dir: dir, Args: []string{"init"}, Env: w.rig.Env},
			func(ctx context.Context, extraEnv map[string]string) error {
				env := maps.Clone(base)
				maps.Copy(env, extraEnv)
				require.NoError(t, tf.SetEnv(env))
				defer func() { require.NoError(t, tf.SetEnv(base)) }()
				return tf.Init(ctx)
			})
		require.NoError(t, err, outputOf(err))
		require.Equal(t, wantReport, report)
		require.Equal(t, want, lockOf(t, dir))
		changes, err := tf.Plan(t.Context())
		require.NoError(t, err)
		require.True(t, changes)
	}
}

func TestAWrongWorkspaceIsReported(t *testing.T) {
	w := newWorld(t, testkit.Terraform, alpha)
	actual := w.root("", tfrig.Uses(alpha))
	_, err := w.cache.InitFunc(t.Context(), cachedir.Workspace{Dir: t.TempDir(), Env: w.rig.Env}, func(_ context.Context, extraEnv map[string]string) error {
		cmd := w.rig.Command(actual, "init")
		cmd.Env = append(cmd.Env, "TF_PLUGIN_CACHE_DIR="+extraEnv["TF_PLUGIN_CACHE_DIR"])
		return cmd.Run()
	})
	require.ErrorContains(t, err, "another directory")
	w.init(actual)
	requireNoBrokenLink(t, actual)
}

func TestTheCallersWritersGetTheOutput(t *testing.T) {
	w := newWorld(t, testkit.Terraform, alpha)
	dir := w.root("", tfrig.Uses(alpha))
	var stdout bytes.Buffer
	_, err := w.cache.Init(t.Context(), func() *exec.Cmd {
		cmd := w.rig.Command(dir, "init", "-json")
		cmd.Stdout = &stdout
		return cmd
	})
	require.NoError(t, err)
	require.Contains(t, stdout.String(), `"@message":"Installing provider version: `+alpha.Source())
}
