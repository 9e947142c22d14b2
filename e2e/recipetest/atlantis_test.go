package recipetest

import (
	"encoding/json"
	"errors"
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/procsafe/procsafe/e2e/internal/console"
	"github.com/procsafe/procsafe/e2e/internal/registry"
	"github.com/procsafe/procsafe/e2e/internal/s3test"
	"github.com/procsafe/procsafe/e2e/internal/tfrig"
	"github.com/procsafe/procsafe/internal/testkit"
)

const (
	atlantisPage = "docs/atlantis.md"
	workspace    = "staging"
)

// An atlantis serves one pull request, whose branch is that of home/repo.
type atlantis interface {
	// comment starts a plan or an apply in the workspace. reply waits for what is posted.
	comment(command string, args ...string) (reply func() string)
	// crash kills the server with all that it runs, and starts it again.
	crash()
}

// installVersioned copies terraform into dir under the name that Atlantis gives it, and returns its version.
func (m *machine) installVersioned(dir string) string {
	program := testkit.Terraform.Path(m)
	cmd := exec.Command(program, "version", "-json")
	cmd.Env = m.env
	output, err := cmd.Output()
	var tool struct {
		Version string `json:"terraform_version"`
	}
	require.NoError(m, errors.Join(err, json.Unmarshal(output, &tool)))
	m.run(".", "mkdir -p "+dir) // as the user, since Atlantis writes in its own directory
	m.install(program, dir+"/terraform"+tool.Version)
	return tool.Version
}

// reviewPullRequest is what users expect of Atlantis's built-in steps, and then a crash.
func (m *machine) reviewPullRequest(start func() atlantis) {
	const key = "env%3A/" + workspace + "/state"
	minio := s3test.ForTest(m)
	m.env = append(m.env, s3test.Env()...)
	publishModule := func(name string) {
		m.write("home/module/main.tf", `resource "terraform_data" "`+name+`" {}`)
		m.commit("home/module")
	}
	publishModule("old")
	m.write("home/repo/env/"+workspace+".tfvars", `size = "from the file"`)
	m.write("home/repo/main.tf", s3test.HCL(minio.URL, "state"), tfrig.Requires(provider),
		tfrig.Pause(provider, "[ ! -e "+m.root+"/home/stall ] || "+m.gate.Script()), `
variable "size" {}
variable "note" { default = "" }
module "m" { source = "git::file://`+m.root+`/home/module?ref=main" }
resource "terraform_data" "each" {
  for_each = toset(["a, b", "c"])
  input    = "${var.size}/${var.note}"
}`)
	m.commit("home/repo")
	server := start()

	require.Contains(m, server.comment("plan")(), "module.m.terraform_data.old will be created")

	m.write("home/stall")
	server.comment("plan")
	require.NoError(m, errors.Join(m.gate.Await(m.Context()), tfrig.AwaitHeld(m.Context(), m.lookUp("PROCSAFE_DIR")+"/journal")))
	server.crash()
	m.gate.Open()
	lock, err := minio.Holder(key)
	require.NoError(m, err)
	require.NotEmpty(m, lock)

	publishModule("moved")
	replan := server.comment("plan")()
	require.Contains(m, replan, "released state lock "+lock)
	require.Contains(m, replan, "module.m.terraform_data.moved will be created")

	const note = `$(echo x);*\,`
	require.Contains(m, server.comment("plan", `-target=terraform_data.each["a, b"]`, "-var", "note="+note)(), "1 to add")
	require.NotContains(m, server.comment("apply", "-target=module.m")(), "Apply complete")
	require.Contains(m, server.comment("apply")(), "1 added")
	state, _, err := minio.Do(http.MethodGet, key, nil)
	require.NoError(m, err)
	require.Contains(m, string(state), "from the file/"+strings.ReplaceAll(note, `\`, `\\`))
	require.Empty(m, m.run("atlantis-data", "find . -name '*.tfplan'"), "an applied plan is still pending")
}

// An imitation runs custom steps as Atlantis does. TestRealAtlantis holds the real server to the same story.
type imitation struct {
	*machine
	version string
	running *console.Program
}

type atlantisConfig struct {
	Workflows map[string]map[string]struct {
		Steps []struct {
			Env struct{ Name, Command string }
			Run yaml.Node // a script, or a mapping that has one
		}
	}
}

func (a *imitation) comment(command string, args ...string) func() string {
	script := ""
	for _, step := range parse[atlantisConfig](a.machine, a.block(atlantisPage, "workflows:")).Workflows["default"][command].Steps {
		run := struct{ Command string }{step.Run.Value}
		if step.Run.Kind == yaml.MappingNode {
			require.NoError(a, step.Run.Decode(&run))
		}
		if step.Env.Name != "" {
			script += "export " + step.Env.Name + `="$(sh -c ` + testkit.ShellQuote(step.Env.Command) + `)"` + "\n"
		} else {
			script += "sh -c " + testkit.ShellQuote(run.Command) + "\n"
		}
	}
	var escaped []string
	for _, arg := range args {
		escaped = append(escaped, `\`+strings.Join(strings.Split(arg, ""), `\`))
	}
	a.running = a.start("atlantis-data/pull", script, environment(map[string]string{
		"ATLANTIS_TERRAFORM_DISTRIBUTION": "terraform",
		"ATLANTIS_TERRAFORM_VERSION":      a.version,
		"COMMENT_ARGS":                    strings.Join(escaped, ","),
		"PATH":                            a.lookUp("PATH") + ":" + a.root + "/atlantis-data/bin",
		"PLANFILE":                        a.root + "/atlantis-data/pull/" + workspace + ".tfplan",
		"WORKSPACE":                       workspace,
	})...)
	return a.running.Ends
}

func (a *imitation) crash() { a.running.KillTree() }

func TestAtlantisWorkflow(t *testing.T) {
	t.Parallel()
	m := newMachine(t, registry.ForTest(t, provider), testkit.Tofu)
	m.buildImage(atlantisPage)
	require.Equal(t, m.root+"/usr/local/bin/procsafe", m.run(".", `readlink "$(command -v tofu)"`))
	m.reviewPullRequest(func() atlantis {
		m.run(".", "git clone -q home/repo atlantis-data/pull")
		return &imitation{machine: m, version: m.installVersioned("atlantis-data/bin")}
	})
}
