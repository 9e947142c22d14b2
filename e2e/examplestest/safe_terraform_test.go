package examplestest

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/hashicorp/terraform-exec/tfexec"
	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/e2e/internal/console"
	"github.com/procsafe/procsafe/e2e/internal/registry"
	"github.com/procsafe/procsafe/e2e/internal/tfrig"
	"github.com/procsafe/procsafe/internal/cmdutil"
	"github.com/procsafe/procsafe/internal/testkit"
)

// standIn returns a rig whose tool is safe-terraform, installed ahead of the
// real program on PATH and under its name.
func standIn(t *testing.T, tool testkit.Tool) (*tfrig.Rig, *registry.Registry) {
	reg := registry.ForTest(t, tinyProvider)
	rig, bin := tfrig.ForTest(t, tool, reg), t.TempDir()
	rig.Tool = filepath.Join(bin, filepath.Base(rig.Tool))
	require.NoError(t, os.Symlink(buildExample(t, "safe-terraform"), rig.Tool))
	rig.Env = cmdutil.Setenv(rig.Env, "PATH", bin+":"+cmdutil.Getenv(rig.Env, "PATH"))
	return rig, reg
}

func TestSafeTerraformPassesEverythingThrough(t *testing.T) {
	rig, reg := standIn(t, testkit.Tofu)
	dir := t.TempDir()
	for _, root := range []string{"a", "b c"} {
		require.NoError(t, tfrig.WriteRoot(filepath.Join(dir, root), tfrig.Uses(tinyProvider)))
		require.Contains(t, console.Start(t, rig.Command(dir, "-chdir="+root, "init")).Exits(0), "OpenTofu has been successfully initialized")
	}
	require.Equal(t, 1, reg.Downloads(), "init goes through the cache")

	console.Start(t, rig.Command(dir, "-chdir=a", "plan", "-detailed-exitcode")).Exits(2)
	apply := rig.Command(dir, "-chdir=a", "apply")
	apply.Stdin = strings.NewReader("yes\n")
	console.Start(t, apply).Exits(0)
	console.Start(t, rig.Command(dir, "-chdir=a", "plan", "-detailed-exitcode")).Exits(0)

	out, err := rig.Command(dir, "-chdir=a", "init", "-lockfile=readonly", "-upgrade").Output()
	var exit *exec.ExitError
	require.ErrorAs(t, err, &exit)
	require.Contains(t, string(exit.Stderr), "conflicts")
	require.NotContains(t, string(out), "conflicts")
}

func TestSafeTerraformUnderTerraformExec(t *testing.T) {
	rig, _ := standIn(t, testkit.Terraform)
	dir := t.TempDir()
	require.NoError(t, tfrig.WriteRoot(dir, tfrig.Uses(tinyProvider)))
	tf, err := tfexec.NewTerraform(dir, rig.Tool)
	require.NoError(t, err)
	require.NoError(t, tf.SetEnv(rig.EnvMap()))

	require.NoError(t, tf.Init(t.Context()))
	changes, err := tf.Plan(t.Context())
	require.NoError(t, err)
	require.True(t, changes)
	require.DirExists(t, filepath.Join(rig.Dir, ".cache", "procsafe"))
}

func TestSafeTerraformSendsOneInterrupt(t *testing.T) {
	rig, _ := standIn(t, testkit.Terraform)
	for tool, saved := range map[string]bool{rig.Tool: true, testkit.Terraform.Path(t): false} {
		rig.Tool = tool
		dir, gate, inState := blockingRoot(t, rig)
		cmd := rig.Command(dir, "apply", "-auto-approve")
		cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		apply := console.Start(t, cmd)
		require.NoError(t, gate.Await(t.Context()))

		apply.Signal(os.Interrupt)
		apply.Await("Interrupt received")
		require.NoError(t, syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM))
		if saved {
			gate.Open()
		}
		require.Equal(t, saved, !strings.Contains(apply.Exits(1), "Two interrupts received"))
		require.Equal(t, saved, inState())
	}
}

func TestSafeTerraformWithoutTheRealTool(t *testing.T) {
	rig, _ := standIn(t, testkit.Terraform)
	rig.Env = cmdutil.Setenv(rig.Env, "PATH", filepath.Dir(rig.Tool))
	require.Contains(t, console.Start(t, rig.Command("", "version")).Exits(1), "cannot find the real terraform")
}
