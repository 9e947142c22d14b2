package cachedirtest

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/cachedir"
	"github.com/procsafe/procsafe/e2e/internal/registry"
	"github.com/procsafe/procsafe/e2e/internal/tfrig"
	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/tfrun"
)

// The inputs are tested one by one in package cachedir.
func TestAnUnchangedInitIsSkippedUntilACommandMissesSomething(t *testing.T) {
	forEachTool(t, []registry.Package{alpha, beta}, func(t *testing.T, w *world) {
		f := w.forge()
		runner, err := tfrun.Open(t.TempDir(), tfrun.Options{Cache: cachedir.Options{SkipUnchanged: true, Modules: true}})
		require.NoError(t, err)
		dir := w.root("", tfrig.Uses(alpha), f.call("vpc", "?ref=v1"), "terraform {\n  backend \"local\" {}\n}\n")
		var stdout strings.Builder
		run := func(args ...string) (tfrun.Report, error) {
			stdout.Reset()
			return runner.Run(t.Context(), "", func() *exec.Cmd {
				cmd := w.rig.Command(dir, args...)
				cmd.Stdout = &stdout
				return cmd
			})
		}
		succeed := func(args ...string) tfrun.Report {
			t.Helper()
			report, err := run(args...)
			require.NoError(t, err, outputOf(err))
			return report
		}

		require.False(t, succeed("init").Init.Skipped)
		succeed("plan", "-out=default.tfplan")
		require.Equal(t, tfrun.Report{Init: cachedir.Report{Skipped: true}, Result: execx.Result{ExitCode: 0}}, succeed("init"))
		require.Equal(t, "procsafe: init skipped: nothing has changed since the last one\n", stdout.String())

		require.NoError(t, os.RemoveAll(filepath.Join(dir, ".terraform/modules/vpc.subnet")))
		require.False(t, succeed("init").Init.Skipped)

		advises := func(args ...string) bool {
			_, err := run(args...)
			require.ErrorAs(t, err, new(*exec.ExitError))
			return strings.Contains(err.Error(), "run init")
		}
		require.False(t, advises("plan", "-var=unknown=1"), "the last init did run")
		require.False(t, succeed("init").Init.Skipped)
		require.True(t, succeed("init").Init.Skipped)
		require.False(t, advises("workspace", "select", "nope"))
		require.True(t, succeed("init").Init.Skipped)
		require.True(t, advises("plan", "-var=unknown=1"))
		require.False(t, succeed("init").Init.Skipped)

		write(t, filepath.Join(dir, "terraform.tfstate"), `{"version":4,"serial":1,"lineage":"l","resources":[{"mode":"managed",
			"type":"beta_object","name":"gone","provider":"provider[\"`+beta.Source()+`\"]","instances":[{"attributes":{}}]}]}`)
		require.Equal(t, []string{beta.String()}, succeed("init").Init.Downloaded)
	})
}
