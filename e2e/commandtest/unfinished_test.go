package commandtest

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/e2e/internal/console"
	"github.com/procsafe/procsafe/e2e/internal/registry"
	"github.com/procsafe/procsafe/e2e/internal/tfrig"
	"github.com/procsafe/procsafe/internal/testkit"
)

func TestAfterAStoppedInitOnlyWhatReadsNoModuleRuns(t *testing.T) {
	s := newSite(t, testkit.Terraform)
	dir := s.root()
	require.NoError(t, tfrig.WriteRoot(dir, tfrig.Requires(provider), s.backend.HCL("prod")))
	arrived, gate := make(chan struct{}, 1), make(chan struct{})
	s.reg.SetFaults(func(req registry.Request) registry.Fault {
		if req.Step != registry.Download {
			return registry.Fault{}
		}
		arrived <- struct{}{}
		return registry.Fault{Stall: gate}
	})
	init := console.Start(t, s.sh(dir, "exec TF init"))
	<-arrived
	init.KillTree()
	close(gate)

	for _, line := range []string{"TF apply -auto-approve", "PROCSAFE_DIR=/dev/null/none TF plan"} {
		require.Contains(t, lastLine(s.run(dir, line, 1)), "run init", line)
	}
	s.run(dir, "TF workspace show", 0)
	s.run(dir, "PROCSAFE_DIR=/dev/null/none TF init && TF plan", 0)
}
