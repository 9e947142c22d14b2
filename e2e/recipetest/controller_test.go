package recipetest

import (
	"fmt"
	"net/http"
	"os"
	"strings"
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

// startInPod runs script in a new checkout. Only root can furnish a pod, so it becomes the user after that.
func (m *machine) startInPod(n *kubetest.Namespace, pod, script string) *console.Program {
	checkout, env := m.throwAwayRunner()
	user := fmt.Sprint(console.Nobody)
	cmd := m.command(checkout, env, "setpriv", "--reuid", user, "--regid", user, "--clear-groups", "sh", "-ec", script)
	return console.Start(m.T, n.InPod(pod, cmd))
}

func TestTofuControllerRunner(t *testing.T) {
	kubetest.NeedPods(t)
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
