package commandtest

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/e2e/internal/kubetest"
	"github.com/procsafe/procsafe/e2e/internal/tfrig"
	"github.com/procsafe/procsafe/internal/testkit"
)

// documented returns the code block of the operator's page that contains text, with
// the site's directories.
func documented(t *testing.T, text string, s *site) string {
	page, err := os.ReadFile(filepath.Join(testkit.RepoRoot(), "docs", "operators.md"))
	require.NoError(t, err)
	for _, block := range regexp.MustCompile("(?s)```\\w*\n(.*?)```").FindAllStringSubmatch(string(page), -1) {
		if strings.Contains(block[1], text) {
			return "set -e\n" + strings.NewReplacer("/data/procsafe", s.data, "/opt/procsafe", s.bin).Replace(block[1])
		}
	}
	require.FailNow(t, "no block contains "+text)
	return ""
}

func TestDocumentedSetupAndCIJob(t *testing.T) {
	s := newSite(t, testkit.Terraform)
	dir, first := t.TempDir(), s.bin
	require.NoError(t, tfrig.WriteRoot(dir, s.backend.HCL("prod"), tfrig.Uses(provider)))
	require.NoError(t, os.Remove(first+"/terraform"))
	s.bin = t.TempDir() + "/new"
	s.run(dir, documented(t, "ln -s", s)+"terraform init", 0)
	require.Contains(t, s.run(dir, "procsafe status", 0), " init ")

	s.run(dir, documented(t, "plan -input=false -out", s), 0)
	s.run(dir, "procsafe prune -max-size 1", 0)
	archive := dir + "/plan.tar"
	later := t.TempDir()
	s.run(later, "cp "+dir+"/main.tf "+archive+" . && rm -r "+dir+"/.terraform "+s.data+"/cache", 0)
	s.run(later, documented(t, "apply -input=false", s), 0)
	require.Contains(t, string(s.backend.State("prod")), "example")
}

func TestDocumentedWayBack(t *testing.T) {
	eachTool(t, func(s *site) {
		current, earlier := s.root(tfrig.Uses(provider)), s.root(tfrig.Uses(provider))
		s.run(earlier, `copy=$(echo .terraform/providers/*/*/*/*/*[0-9]) && rm -r $copy && ln -s "$PROCSAFE_DIR"/cache/_procsafe/packages/*/*/*/*/*/*/files $copy`, 0)
		s.run(current, strings.ReplaceAll(documented(s.T, "rm -rf", s), "/terraform", "/"+s.tool), 0)
		s.run(current, "TF plan && rm .terraform.lock.hcl && TF init", 0)
		s.run(earlier, "TF plan", 1)
		s.run(earlier, strings.ReplaceAll(documented(s.T, "-type l", s), "terraform init", "TF init")+"TF plan", 0)
		require.NoDirExists(s, s.data)
	})
}

func TestDocumentedAtlantisWorkflow(t *testing.T) {
	s := newSite(t, testkit.Terraform)
	dir, tools := t.TempDir(), t.TempDir()
	require.NoError(t, tfrig.WriteRoot(dir, s.backend.HCL("prod"), tfrig.Uses(provider)))
	require.NoError(t, os.Symlink(s.rig.Tool, tools+"/terraform1.9.8"))
	steps := regexp.MustCompile(`- run: (.*)`).FindAllStringSubmatch(documented(t, "workflows:", s), -1)
	require.Len(t, steps, 3)
	for _, step := range steps {
		s.run(dir, "export PATH=$PATH:"+tools+" ATLANTIS_TERRAFORM_VERSION=1.9.8 PLANFILE=$PWD/default.tfplan; "+step[1], 0)
	}
	require.Contains(t, s.run(dir, "procsafe status", 0), " apply ")
}

func TestDocumentedDeploymentIsAccepted(t *testing.T) {
	s := newSite(t, testkit.Terraform)
	manifest := strings.TrimPrefix(documented(t, "kind: Deployment", s), "set -e\n")
	n := kubetest.Shared(t).NewNamespace(t)
	req, err := http.NewRequest(http.MethodPost, n.URL+"/apis/apps/v1/namespaces/"+n.Name+"/deployments?fieldValidation=Strict", strings.NewReader(manifest))
	require.NoError(t, err)
	req.Header.Set("Content-Type", "application/yaml")
	reply, err := n.Client(kubetest.Admin).Do(req)
	require.NoError(t, err)
	defer reply.Body.Close()
	body, _ := io.ReadAll(reply.Body)
	require.Equal(t, http.StatusCreated, reply.StatusCode, "%s", body)
}

func TestDocumentedImports(t *testing.T) {
	s := newSite(t, testkit.Terraform)
	dir, gate := s.killableRoot()
	s.killApply(dir, gate, "exec TF apply -auto-approve")
	gate.Open()
	require.Contains(t, s.run(dir, "export TF_CLI_ARGS_apply=-auto-approve\n"+documented(t, "-imports", s), 0), "3 imported")
}
