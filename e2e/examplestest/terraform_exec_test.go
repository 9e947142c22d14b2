package examplestest

import (
	"errors"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/e2e/internal/console"
	"github.com/procsafe/procsafe/e2e/internal/gobuild"
	"github.com/procsafe/procsafe/e2e/internal/httpbackend"
	"github.com/procsafe/procsafe/e2e/internal/registry"
	"github.com/procsafe/procsafe/e2e/internal/tfrig"
	"github.com/procsafe/procsafe/internal/testkit"
)

func TestTerraformExecRecoversFromAKilledPlan(t *testing.T) {
	example, err := gobuild.Program(t.Context(), "e2e/examples/terraform-exec")
	require.NoError(t, err)
	reg, backend := registry.ForTest(t, tinyProvider), httpbackend.ForTest(t)
	rig, data, root := tfrig.ForTest(t, testkit.Terraform, reg), t.TempDir(), t.TempDir()
	gate := testkit.TempGate(t)
	require.NoError(t, tfrig.WriteRoot(root, tfrig.Uses(tinyProvider), tfrig.Pause(tinyProvider, gate.Script()), backend.HCL("state")))
	start := func() *console.Program {
		cmd := exec.Command(example, rig.Tool, data, root)
		cmd.Env = append(rig.Env, "TF_VAR_refused_by_SetEnv=1")
		return console.Start(t, cmd)
	}

	first := start()
	require.NoError(t, errors.Join(gate.Await(t.Context()), tfrig.AwaitHeld(t.Context(), data+"/journal")))
	testkit.KillTree(testkit.Descendants(first.Cmd.Process.Pid)[0])
	first.Exits(1)
	gate.Open()
	_, err = rig.Run(root, "plan")
	require.ErrorContains(t, err, "Error acquiring the state lock")

	require.Equal(t, "downloaded=0 unlocked=true changes=true\n", start().Exits(0))
	require.Equal(t, 1, reg.Downloads())
}
