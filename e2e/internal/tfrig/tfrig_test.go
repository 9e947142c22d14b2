package tfrig

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/e2e/internal/registry"
	"github.com/procsafe/procsafe/internal/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m, nil) }

var (
	whole = registry.Package{Name: "whole", Version: "1.0.0"}
	stub  = registry.Package{Name: "stub", Version: "2.0.0", Stub: true}
)

func lockFile(t *testing.T, dir string) string {
	text, err := os.ReadFile(filepath.Join(dir, ".terraform.lock.hcl"))
	require.NoError(t, err)
	return string(text)
}

func TestEveryToolVerifiesAndRunsTheProviders(t *testing.T) {
	reg := registry.ForTest(t, whole, stub)
	for _, tool := range []testkit.Tool{testkit.Terraform, testkit.Terraform15, testkit.Tofu} {
		t.Run(tool.String(), func(t *testing.T) {
			rig, dir, gate := ForTest(t, tool, reg), t.TempDir(), testkit.TempGate(t)
			created := filepath.Join(dir, "created")
			require.NoError(t, WriteRoot(dir, Uses(whole, stub), Pause(stub, "true"), Blocking(whole, created, gate.Script())))
			reg.ResetDownloads()

			out, err := rig.Run(dir, "init", "-no-color")
			require.NoError(t, err)
			require.Contains(t, out, "signed, key ID")
			require.Equal(t, 2, reg.Downloads())
			require.Contains(t, lockFile(t, dir), reg.Archive(whole, registry.Native).H1)
			require.Contains(t, lockFile(t, dir), reg.Archive(whole, registry.Foreign).ZH)

			apply := rig.Command(dir, "apply", "-auto-approve")
			require.NoError(t, apply.Start())
			require.NoError(t, gate.Await(t.Context()))
			require.FileExists(t, created)
			gate.Open()
			require.NoError(t, apply.Wait())
		})
	}
}

func TestMirror(t *testing.T) {
	reg := registry.ForTest(t, stub)
	rig, dir := ForTest(t, testkit.Terraform, reg), t.TempDir()
	require.NoError(t, rig.Configure(reg.MirrorConfig()))
	require.NoError(t, WriteRoot(dir, Uses(stub)))

	_, err := rig.Run(dir, "init")
	require.NoError(t, err)
	require.Contains(t, lockFile(t, dir), reg.Archive(stub, registry.Native).H1)
	require.NotContains(t, lockFile(t, dir), "zh:")
}

func TestFaultsReachTheTool(t *testing.T) {
	reg := registry.ForTest(t, stub)
	rig, dir := ForTest(t, testkit.Terraform, reg), t.TempDir()
	require.NoError(t, WriteRoot(dir, Uses(stub)))

	for want, fault := range map[string]registry.Fault{"503": {Status: http.StatusServiceUnavailable}, "EOF": {Drop: true}} {
		reg.SetFaults(func(req registry.Request) registry.Fault {
			if req.Step == registry.Download {
				return fault
			}
			return registry.Fault{}
		})
		_, err := rig.Run(dir, "init", "-no-color")
		require.ErrorContains(t, err, want)
	}
}

func TestARigInheritsNothingThatSteersTheTool(t *testing.T) {
	for _, name := range []string{"TF_CLI_CONFIG_FILE", "AWS_PROFILE", "PROCSAFE_STORE", "GIT_DIR", "GITHUB_ACTIONS"} {
		t.Setenv(name, "the developer's")
	}
	rig, err := New("terraform", nil)
	require.NoError(t, err)
	defer rig.Close()

	require.NotContains(t, strings.Join(rig.Env, "\n"), "the developer's")
	require.Subset(t, rig.Env, []string{
		"TF_CLI_CONFIG_FILE=" + rig.ConfigFile(), "CHECKPOINT_DISABLE=1", "AWS_EC2_METADATA_DISABLED=true",
		"GIT_CONFIG_NOSYSTEM=1", "PROCSAFE_TEST_OWNER=" + os.Getenv("PROCSAFE_TEST_OWNER"),
	})
}
