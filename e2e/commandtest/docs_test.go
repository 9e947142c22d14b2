package commandtest

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/e2e/internal/kubetest"
	"github.com/procsafe/procsafe/e2e/internal/manual"
	"github.com/procsafe/procsafe/e2e/internal/tfrig"
	"github.com/procsafe/procsafe/internal/testkit"
)

// documented returns the manual's first code block that contains text, with the site's
// directories. The recipes for runners are in recipetest.
func documented(t *testing.T, text string, s *site) string {
	paths := strings.NewReplacer("/data/procsafe", s.data, "/opt/procsafe", s.bin)
	return "set -e\n" + paths.Replace(manual.Blocks(t, "docs/*.md", text)[0])
}

func TestDocumentedWayBack(t *testing.T) {
	eachTool(t, func(s *site) {
		current, earlier := s.root(tfrig.Uses(provider)), s.root(tfrig.Uses(provider))
		s.run(earlier, `copy=$(echo .terraform/providers/*/*/*/*/*[0-9]) && rm -r $copy && ln -s "$PROCSAFE_DIR"/cache/_procsafe/packages/*/*/*/*/*/*/files $copy`, 0)
		s.run(current, strings.ReplaceAll(documented(s.T, "rm -rf /data/procsafe", s), "/terraform", "/"+s.tool), 0)
		s.run(current, "TF plan && rm .terraform.lock.hcl && TF init", 0)
		s.run(earlier, "TF plan", 1)
		s.run(earlier, strings.ReplaceAll(documented(s.T, "providers -type l", s), "terraform init", "TF init")+"TF plan", 0)
		require.NoDirExists(s, s.data)
	})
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
	require.Contains(t, s.run(dir, "export TF_CLI_ARGS_apply=-auto-approve\n"+documented(t, "# it should import", s), 0), "3 imported")
}
