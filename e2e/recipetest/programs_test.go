package recipetest

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/e2e/internal/console"
	"github.com/procsafe/procsafe/e2e/internal/httpbackend"
	"github.com/procsafe/procsafe/internal/testkit"
)

// requireStopSaves sends SIGTERM to a program that applies home/root, and then has it finish the work.
func (m *machine) requireStopSaves(line string) {
	backend := httpbackend.ForTest(m)
	m.write("home/root/main.tf", backend.HCL("prod"), m.stallingApply())
	stopped := m.start("home", "exec "+line+" root")
	require.NoError(m, m.gate.Await(m.Context()))
	stopped.Signal(syscall.SIGTERM)
	stopped.Await("Gracefully shutting down")
	m.gate.Open()
	stopped.Ends()
	require.Contains(m, string(backend.State("prod")), `"first"`)

	require.NotContains(m, m.run("home", line+" root"), "first: Creating")
	require.DirExists(m, m.root+"/home/.cache/procsafe/journal")
}

func TestTheReadmesProgram(t *testing.T) {
	t.Parallel()
	m := newMachine(t, nil, testkit.Terraform)
	source := filepath.Join(t.TempDir(), "main.go")
	require.NoError(t, os.WriteFile(source, []byte(m.block("README.md", "package main")), 0o600))
	build := exec.Command("go", "build", "-ldflags=-s -w", "-o", source+".out", source)
	build.Dir = testkit.RepoRoot()
	console.Start(t, build).Exits(0)
	m.install(source+".out", "usr/local/bin/readme")
	m.requireStopSaves("readme")
}

func TestTheTerraformExecExample(t *testing.T) {
	t.Parallel()
	m := newMachine(t, nil, testkit.Terraform)
	m.installExample("e2e/examples/terraform-exec")
	m.requireStopSaves("terraform-exec " + m.installStandIn("terraform") + "/terraform")
}

func TestTheSyncForAtlantis(t *testing.T) {
	t.Parallel()
	m := newMachine(t, nil)
	source, err := os.ReadFile(filepath.Join(testkit.RepoRoot(), "examples/pull-request/main.go"))
	require.NoError(t, err)
	require.Contains(t, string(source), m.block("docs/atlantis.md", "func checkOut"))
	m.installExample("examples/pull-request")

	// A submodule that cannot be fetched, and an older tag with the base branch's name.
	m.write("home/base/.gitmodules", `[submodule "private"]`, "path = private", "url = "+m.root+"/absent")
	m.write("home/base/atlantis.yaml", "committed")
	m.run("home/base", "mkdir private; git init -q; git update-index --add --cacheinfo 160000,"+strings.Repeat("1", 40)+",private")
	m.commit("home/base")
	m.run("home", "git clone -q base fork; git -C base tag main; touch base/merged.tf fork/proposed.tf")
	base, head := m.commit("home/base"), m.commit("home/fork")
	const plan = "home/pull/app/default.tfplan"
	checkOut := func() {
		t.Helper()
		m.run("home", `pull-request pull "file://$PWD/base" main "file://$PWD/fork" `+head)
		require.Equal(t, base+" "+head, m.run("home/pull", "git log -1 --format=%P"))
	}
	configuration := func() string { return m.run("home/pull", "cat atlantis.yaml") }
	checkOut()

	m.write(plan, "a plan")
	m.write("home/pull/app/.terraform/environment", "default")
	m.write("home/pull/atlantis.yaml", "from a hook")
	checkOut()
	require.Equal(t, "from a hook", configuration())

	m.write("home/base/atlantis.yaml", "changed")
	base = m.commit("home/base")
	checkOut()
	require.Equal(t, "changed", configuration())
	require.FileExists(t, m.root+"/"+plan, "the head has not moved")

	m.write("home/fork/proposed.tf", "# amended")
	head = m.commit("home/fork")
	m.run("home/pull", "echo edited >atlantis.yaml; : >.git/index")
	checkOut()
	require.Equal(t, "changed", configuration())
	require.NoFileExists(t, m.root+"/"+plan)
	require.FileExists(t, m.root+"/home/pull/app/.terraform/environment")
}
