package recipetest

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/procsafe/procsafe/e2e/internal/console"
	"github.com/procsafe/procsafe/e2e/internal/kubetest"
	"github.com/procsafe/procsafe/e2e/internal/registry"
	"github.com/procsafe/procsafe/e2e/internal/tfrig"
	"github.com/procsafe/procsafe/internal/testkit"
)

const controllerPage = "docs/tofu-controller.md"

type terraformObject struct {
	APIVersion string `yaml:"apiVersion"`
	Kind       string
	Metadata   struct{ Name, Namespace string }
	Spec       struct {
		Interval          string
		ApprovePlan       string    `yaml:"approvePlan"`
		SourceRef         yaml.Node `yaml:"sourceRef"`
		RunnerPodTemplate struct {
			Spec struct {
				Image string
				Env   []struct{ Name, Value string }
			}
		} `yaml:"runnerPodTemplate"`
	}
}

// grantBackend gives the runner what tofu-controller's chart does, for the kubernetes backend.
func grantBackend(n *kubetest.Namespace) {
	const rbac = "/apis/rbac.authorization.k8s.io/v1/NS/"
	n.Must(http.MethodPost, rbac+"roles", `{"metadata":{"name":"backend"},"rules":[
		{"apiGroups":["","coordination.k8s.io"],"resources":["secrets","leases"],"verbs":["*"]}]}`)
	n.Must(http.MethodPost, rbac+"rolebindings", `{"metadata":{"name":"backend"},
		"subjects":[{"kind":"User","name":"`+kubetest.Runner+`"}],"roleRef":{"kind":"Role","name":"backend"}}`)
}

// startInPod runs script in a new checkout, with the pod's host name and service account, in namespaces of its own.
func (m *machine) startInPod(n *kubetest.Namespace, pod, script string) *console.Program {
	server, err := url.Parse(n.URL)
	require.NoError(m, err)
	checkout, env := m.throwAwayRunner()
	env = append(env, "KUBERNETES_SERVICE_HOST="+server.Hostname(), "KUBERNETES_SERVICE_PORT="+server.Port())
	cmd := m.command(checkout, env, "sh", "-ec", fmt.Sprintf(`umask 022
echo %s >/proc/sys/kernel/hostname
mount -n -t tmpfs tmpfs /var/run
account=/var/run/secrets/kubernetes.io/serviceaccount
mkdir -p $account; cat %s >$account/ca.crt; printf %s >$account/namespace; printf %s >$account/token
exec setpriv --reuid %[5]d --regid %[5]d --clear-groups sh -ec %[6]s`,
		pod, n.CAFile(), n.Name, kubetest.Runner, nobody, testkit.ShellQuote(script)))
	cmd.SysProcAttr = ownNamespaces()
	return console.Start(m.T, cmd)
}

// With Unshareflags, Go also makes every mount private.
func ownNamespaces() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS | syscall.CLONE_NEWUTS}
}

func TestTofuControllerRunner(t *testing.T) {
	probe := exec.Command("true")
	probe.SysProcAttr = ownNamespaces()
	if err := probe.Run(); err != nil {
		t.Skipf("needs the privilege to make namespaces: %v", err)
	}
	t.Parallel()
	m, n := newMachine(t, registry.ForTest(t, provider), testkit.Tofu), kubetest.Shared(t).NewNamespace(t)
	grantBackend(n)
	n.GrantDocumentedRoles(n)
	m.installExample("e2e/examples/terraform-exec")
	m.buildImage(controllerPage)
	object := parse[terraformObject](m, m.block(controllerPage, "kind: Terraform"))
	for _, variable := range object.Spec.RunnerPodTemplate.Spec.Env {
		m.env = append(m.env, variable.Name+"="+variable.Value)
	}
	m.env = append(m.env, shortSilence)
	m.write("home/stall")
	m.write("home/repo/main.tf", tfrig.Requires(provider), m.stallingApply(),
		tfrig.Pause(provider, "[ ! -e "+m.root+"/home/stall ] || "+m.gate.Script()), fmt.Sprintf(`
terraform {
  backend "kubernetes" {
    in_cluster_config = true
    namespace         = %q
    secret_suffix     = %q
  }
}`, n.Name, kubetest.Suffix))
	m.commit("home/repo")

	// The controller gives each of an object's pods the same name, and its runner uses terraform-exec.
	pod := object.Metadata.Name + "-tf-runner"
	reconcile := func() *console.Program {
		return m.startInPod(n, pod, `exec terraform-exec "$(command -v tofu)" .`)
	}
	replacePod := func(locked time.Time) {
		// The API server's times are whole seconds, so only a later pod is surely not the holder.
		require.Eventually(t, func() bool { return time.Since(locked) > 2*time.Second }, testkit.Patience, 50*time.Millisecond)
		n.DeletePod(pod)
		n.CreatePod(pod)
	}

	n.CreatePod(pod)
	planning := reconcile()
	planning.Await("Reading...")
	require.NoError(t, m.gate.Await(t.Context()))
	planning.KillTree()
	lock := n.Holder()
	require.NoError(t, os.Remove(m.root+"/home/stall"))
	replacePod(time.Now())

	applying := reconcile()
	require.Contains(t, applying.Await("released state lock "+lock), "Liveness says gone")
	created := m.killApply(applying)
	replacePod(time.Now())
	require.Contains(t, reconcile().Exits(1), "procsafe unlock "+n.Holder())

	recovery := strings.ReplaceAll(m.block(ciPage, ">procsafe-imports.tf"), "terraform init", "tofu init")
	require.Contains(t, m.startInPod(n, pod, "LOCK_ID="+n.Holder()+"\n"+recovery+"cat procsafe-imports.tf").Exits(0), created)
	require.Empty(t, n.Holder())
}
