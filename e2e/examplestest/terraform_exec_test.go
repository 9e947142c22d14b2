package examplestest

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"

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
	require.NoError(t, tfrig.WriteRoot(root, tfrig.Uses(tinyProvider), backend.HCL("state")))
	start := func() *program {
		cmd := exec.Command(example, rig.Tool, data, root)
		cmd.Env = append(rig.Env, "TF_VAR_refused_by_SetEnv=1")
		return startProgram(t, cmd)
	}

	stalled, resume := backend.StallHolder("state")
	defer resume()
	first := start()
	<-stalled
	testkit.KillTree(testkit.Descendants(first.cmd.Process.Pid)[0])
	first.exits(1)
	_, err = rig.Run(root, "plan")
	require.ErrorContains(t, err, "Error acquiring the state lock")

	require.Equal(t, "downloaded=0 unlocked=true changes=true\n", start().exits(0))
	require.Equal(t, 1, reg.Downloads())
}
