package commandtest

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/e2e/internal/tfrig"
	"github.com/procsafe/procsafe/internal/testkit"
)

func TestDocumentedSetupAndPrune(t *testing.T) {
	s := newSite(t, testkit.Terraform)
	dir := t.TempDir()
	require.NoError(t, tfrig.WriteRoot(dir, s.backend.HCL("prod"), tfrig.Uses(provider)))
	require.NoError(t, os.Remove(s.bin+"/terraform"))
	s.bin = t.TempDir() + "/new"
	s.run(dir, documented(t, "mkdir -p /opt/procsafe", s)+"terraform init", 0)

	output := s.run(dir, documented(t, "procsafe prune", s), 0)
	require.Contains(t, output, "providers: 1")
	require.Contains(t, output, "Would free")
}

func TestDocumentedUnlock(t *testing.T) {
	s := newSite(t, testkit.Terraform)
	dir := s.root()
	id := s.killPlan(dir, func() {})
	s.refusal(dir, "TF plan")
	block := strings.Replace(documented(t, "procsafe unlock ID", s), "unlock ID", "unlock "+id, 1)
	s.run(dir, "export PROCSAFE_ALLOW_RACY=1\n"+block, 0)
	require.Empty(t, s.holder())
}

func TestDocumentedPush(t *testing.T) {
	s := newSite(t, testkit.Terraform)
	dir := s.rootWithOneApplied()
	s.failToSave(dir)
	require.False(t, s.has("prod", "b"))
	s.run(dir, documented(t, "procsafe resolve -push   #", s), 0)
	require.True(t, s.has("prod", "b"))
}
