package commandtest

import (
	"fmt"
	"net/http"
	"net/url"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/e2e/internal/console"
	"github.com/procsafe/procsafe/e2e/internal/kubetest"
	"github.com/procsafe/procsafe/e2e/internal/tfrig"
	"github.com/procsafe/procsafe/internal/testkit"
)

// runInPod runs line with a service account's files and a host name, in namespaces of its own.
func (s *site) runInPod(n *kubetest.Namespace, host, dir, line string, code int) string {
	s.Helper()
	server, err := url.Parse(n.URL)
	require.NoError(s, err)
	const account = "/var/run/secrets/kubernetes.io/serviceaccount"
	cmd := s.sh(dir, fmt.Sprintf(`set -e; echo %s >/proc/sys/kernel/hostname; mount -n -t tmpfs tmpfs /var/run; mkdir -p %[2]s
cp %[3]s %[2]s/ca.crt; echo %[4]s >%[2]s/namespace; echo %[5]s >%[2]s/token; %[6]s`,
		host, account, n.CAFile(), n.Name, kubetest.Runner, line))
	cmd.Env = append(cmd.Env, "PROCSAFE_DIR="+s.TempDir(), "PROCSAFE_PODS=*-tf-runner", "PROCSAFE_FORCE_UNLOCK=auto",
		"KUBERNETES_SERVICE_HOST="+server.Hostname(), "KUBERNETES_SERVICE_PORT="+server.Port())
	unshare := s.sh(dir, `exec unshare --mount --uts "$@"`)
	unshare.Args, unshare.Env = append(append(unshare.Args, "sh"), cmd.Args...), cmd.Env
	return console.Start(s.T, unshare).Exits(code)
}

func TestPodsAreEvidence(t *testing.T) {
	probe := exec.Command("true")
	probe.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS | syscall.CLONE_NEWUTS}
	if err := probe.Run(); err != nil {
		t.Skipf("needs the privilege to make namespaces: %v", err)
	}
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
