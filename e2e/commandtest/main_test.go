// Package commandtest runs cmd/procsafe as an operator does, with real tools.
package commandtest

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/e2e/internal/console"
	"github.com/procsafe/procsafe/e2e/internal/gobuild"
	"github.com/procsafe/procsafe/e2e/internal/httpbackend"
	"github.com/procsafe/procsafe/e2e/internal/registry"
	"github.com/procsafe/procsafe/e2e/internal/tfrig"
	"github.com/procsafe/procsafe/internal/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m, nil) }

var (
	bothTools = []testkit.Tool{testkit.Terraform, testkit.Tofu}
	provider  = registry.Package{Name: "slow", Version: "1.0.0"}
)

// A site has procsafe on its PATH, also under the tool's name.
type site struct {
	*testing.T
	rig       *tfrig.Rig
	reg       *registry.Registry
	backend   *httpbackend.Server
	bin, data string
	tool      string // its name
}

func newSite(t *testing.T, tool testkit.Tool) *site {
	t.Parallel()
	return siteWith(t, tool, gobuild.Procsafe(t))
}

func siteWith(t *testing.T, tool testkit.Tool, program string) *site {
	s := &site{T: t, reg: registry.ForTest(t, provider), backend: httpbackend.ForTest(t), data: t.TempDir()}
	s.rig = tfrig.ForTest(t, tool, s.reg)
	s.tool, s.bin = filepath.Base(s.rig.Tool), s.rig.LinkStandIn(t, program)
	s.rig.Env = append(s.rig.Env, "PROCSAFE_DIR="+s.data, tfrig.FirstOnPath(s.bin, s.rig.Env))
	return s
}

func eachTool(t *testing.T, test func(*site)) {
	t.Parallel()
	for _, tool := range testkit.Sample(t, "", bothTools...) {
		t.Run(tool.String(), func(t *testing.T) { test(newSite(t, tool)) })
	}
}

// sh returns a command line for the shell, in which TF is the stand-in.
func (s *site) sh(dir, line string) *exec.Cmd {
	return s.rig.Program(dir, "sh", "-c", strings.ReplaceAll(line, "TF ", s.tool+" "))
}

func (s *site) run(dir, line string, code int) string {
	s.Helper()
	return console.Start(s.T, s.sh(dir, line)).Exits(code)
}

// root returns an initialised root module of the state "prod".
func (s *site) root(blocks ...string) string {
	dir := filepath.Join(s.TempDir(), "it's a root")
	require.NoError(s, tfrig.WriteRoot(dir, append(blocks, s.backend.HCL("prod"))...))
	s.run(dir, "TF init", 0)
	return dir
}

// blockingRoot returns one whose apply waits at the gate.
func (s *site) blockingRoot() (string, *testkit.Gate) {
	gate := testkit.TempGate(s.T)
	return s.root(tfrig.Requires(provider), tfrig.Blocking(provider, s.TempDir()+"/object", gate.Script())), gate
}

func (s *site) holder() string {
	lock, _ := s.backend.Holder("prod")
	return lock.ID
}

func (s *site) requireSaved() {
	s.Helper()
	require.Contains(s, string(s.backend.State("prod")), `"blocking"`)
	require.Empty(s, s.holder())
}

// killPlan leaves the lock of a dead plan, and calls meanwhile before that.
func (s *site) killPlan(dir string, meanwhile func()) string {
	stalled, _ := s.backend.StallHolder("prod")
	plan := console.Start(s.T, s.sh(dir, "exec TF plan"))
	<-stalled
	plan.Await("No changes")
	meanwhile()
	plan.KillTree()
	return s.holder()
}

func lastLine(output string) string {
	output = strings.TrimSpace(output)
	return strings.TrimSpace(output[strings.LastIndex(output, "\n")+1:])
}
