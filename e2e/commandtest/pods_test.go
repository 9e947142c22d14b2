package commandtest

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/e2e/internal/console"
	"github.com/procsafe/procsafe/e2e/internal/kubetest"
	"github.com/procsafe/procsafe/e2e/internal/tfrig"
	"github.com/procsafe/procsafe/internal/testkit"
)

// runInPod runs line in a new pod's container, whose journal is empty.
func (s *site) runInPod(n *kubetest.Namespace, host, dir, line string, code int) string {
	s.Helper()
	cmd := s.sh(dir, line)
	cmd.Env = append(cmd.Env, "PROCSAFE_DIR="+s.TempDir(), "PROCSAFE_PODS=*-tf-runner", "PROCSAFE_FORCE_UNLOCK=auto")
	return console.Start(s.T, n.InPod(host, cmd)).Exits(code)
}

func TestPodsAreEvidence(t *testing.T) {
	kubetest.NeedPods(t)
	s := newSite(t, testkit.Tofu)
	server := kubetest.Shared(t)
	pods, leases, dir := server.NewNamespace(t), server.NewNamespace(t), t.TempDir()
	pods.GrantDocumentedRoles(leases)
	require.NoError(t, tfrig.WriteRoot(dir, leases.HCL()))
	s.run(dir, "TF init", 0)
	pods.CreatePod("next-tf-runner")
	next := func(line string, code int) string { return s.runInPod(pods, "next-tf-runner", dir, line, code) }

	pods.CreatePod("first-tf-runner")
	leases.SetHolder("of-a-plan", "runner@first-tf-runner", time.Now())
	require.Contains(t, next("TF plan", 1), "the holder is alive")
	require.Contains(t, next("procsafe unlock of-a-plan", 1), "the holder is alive")

	pods.DeletePod("first-tf-runner")
	require.Contains(t, s.runInPod(pods, "renamed-tf-runner", dir, "TF plan", 1), "a missing one proves nothing")
	require.Contains(t, next("KUBERNETES_SERVICE_HOST= TF plan", 1), "no lock will be released: PROCSAFE_PODS")
	require.Equal(t, "of-a-plan", leases.Holder())
	require.Contains(t, next("TF plan", 0), "released state lock of-a-plan")

	leases.Must(http.MethodPatch, kubetest.Leases+"/"+kubetest.Lease, fmt.Sprintf(
		`{"metadata":{"annotations":{"app.terraform.io/lock-info":%q}},"spec":{"holderIdentity":"of-an-apply"}}`,
		`{"ID":"of-an-apply","Operation":"OperationTypeApply","Who":"runner@first-tf-runner","Created":"2025-01-01T00:00:00Z"}`))
	require.Contains(t, next("TF plan", 1), "procsafe unlock of-an-apply")
	// With a tool that does nothing, only the patch can have released it.
	require.Contains(t, next("procsafe unlock of-an-apply -tool /bin/false", 0), "unfinished apply")
	require.Empty(t, leases.Holder())
}
