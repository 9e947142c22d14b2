package main

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/e2e/internal/gobuild"
	"github.com/procsafe/procsafe/internal/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m, nil) }

// The make targets try every point; this is one seeded point for each fault.
func TestASliceOfTheFaultCampaign(t *testing.T) {
	program := gobuild.ForTest(t, "e2e/faults")
	const scenarios = "^(sync/(later|after-kill|merge)|clean/(stale|live-git)|init/modules|ensure/fill|prune/held|guard/(dead-holder|live-in-journal)|resolve)$"
	out, err := exec.Command(program, "-sample", "1", "-scenarios", scenarios, "-terraform", testkit.Terraform.Path(t)).CombinedOutput()
	require.NoError(t, err, "%s", out)
	if strings.Contains(string(out), "skipped: ") {
		t.Skipf("%s", out)
	}
	require.Contains(t, string(out), "but the plain tools")
}
