package recipetest

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/procsafe/procsafe/e2e/internal/console"
	"github.com/procsafe/procsafe/e2e/internal/httpbackend"
	"github.com/procsafe/procsafe/e2e/internal/registry"
	"github.com/procsafe/procsafe/e2e/internal/tfrig"
	"github.com/procsafe/procsafe/internal/testkit"
)

const ciPage = "docs/ci.md"

// shortSilence, given to a job that is to be killed, spares the next one its wait of a minute.
const shortSilence = "PROCSAFE_SILENCE=5s"

type githubWorkflow struct {
	On          yaml.Node
	Concurrency string
	Jobs        map[string]struct {
		RunsOn string `yaml:"runs-on"`
		Env    map[string]string
		Steps  []struct {
			Uses, Run string
			With      map[string]string
		}
	}
}

// startGitHubJob runs the job on a new runner. Each step has a shell of its own, and an action that
// installs a program puts it first on the PATH of later steps.
func (m *machine) startGitHubJob(links string, extra ...string) *console.Program {
	job := parse[githubWorkflow](m, m.block(ciPage, "runs-on")).Jobs["apply"]
	checkout, env := m.throwAwayRunner()
	env = slices.Concat(env, environment(job.Env), extra)
	dir, script := checkout+"/..", ""
	for _, step := range job.Steps {
		switch action, _, _ := strings.Cut(step.Uses, "@"); action {
		case "":
			script += "bash -e -c " + testkit.ShellQuote(step.Run) + "\n"
		case "actions/checkout":
			dir = checkout
		case "hashicorp/setup-terraform":
			script += "PATH=" + m.root + "/usr/local/bin:$PATH\n"
		case "procsafe/procsafe":
			script += "PATH=" + links + ":$PATH\n"
		default:
			require.FailNow(m, "unknown action", action)
		}
	}
	return m.start(dir, script, env...)
}

func TestGitHubJobGetsPastAKilledPlan(t *testing.T) {
	t.Parallel()
	m, backend := newMachine(t, nil, testkit.Terraform), httpbackend.ForTest(t)
	links := m.installStandIn("terraform")
	m.write("home/repo/main.tf", backend.HCL("prod"), `resource "terraform_data" "first" {}`)
	m.commit("home/repo")
	m.startGitHubJob(links).Exits(0)
	m.write("home/repo/more.tf", `resource "terraform_data" "wanted" {}`)
	m.commit("home/repo")

	stalled, _ := backend.StallHolder("prod")
	killed := m.startGitHubJob(links, shortSilence)
	killed.Await("1 to add")
	<-stalled
	m.awaitStored(`"held"`) // a run that has ended well has left no record
	killed.KillTree()
	lock, _ := backend.Holder("prod")

	require.Contains(t, m.startGitHubJob(links).Exits(0), "released state lock "+lock.ID)
	require.Contains(t, string(backend.State("prod")), `"wanted"`)
}

type gitlabPipeline struct {
	Stages    []string
	Default   struct{ Image yaml.Node }
	Variables map[string]string
	Jobs      map[string]gitlabJob `yaml:",inline"`
}

type gitlabJob struct {
	Stage, When   string
	ResourceGroup string `yaml:"resource_group"`
	Script        []string
	Artifacts     struct {
		Access string
		Paths  []string
	}
}

// startGitLabPipeline runs each job in one shell on a new runner, which gets only the earlier stages' artifacts.
// Manual jobs are started too.
func (m *machine) startGitLabPipeline(extra ...string) *console.Program {
	pipeline := parse[gitlabPipeline](m, m.block(ciPage, "stages:"))
	script := "artifacts=$(mktemp -d)\n"
	for _, stage := range pipeline.Stages {
		for _, job := range pipeline.Jobs {
			if job.Stage != stage {
				continue
			}
			checkout, env := m.throwAwayRunner()
			script += "cd " + m.root + "/" + checkout + "; cp -R $artifacts/. .\n"
			script += env[0] + " bash -eo pipefail -c " + testkit.ShellQuote(strings.Join(job.Script, "\n")) + "\n"
			for _, path := range job.Artifacts.Paths {
				script += "cp " + path + " $artifacts\n"
			}
		}
	}
	return m.start(".", script, append(environment(pipeline.Variables), extra...)...)
}

func TestGitLabPipelineCreatesNothingTwiceAfterAKilledApply(t *testing.T) {
	t.Parallel()
	m, backend := newMachine(t, registry.ForTest(t, provider), testkit.Terraform), httpbackend.ForTest(t)
	m.env = append(m.env, tfrig.FirstOnPath(m.installStandIn("terraform"), m.env))
	m.write("home/repo/main.tf", backend.HCL("prod"), tfrig.Requires(provider), m.stallingApply())
	m.commit("home/repo")

	created := m.killApply(m.startGitLabPipeline(shortSilence))
	lock, _ := backend.Holder("prod")
	require.Contains(t, m.startGitLabPipeline().Exits(1), "procsafe unlock "+lock.ID)

	laptop, env := m.throwAwayRunner()
	m.run(laptop, m.block(ciPage, ">procsafe-imports.tf"), append(env, "LOCK_ID="+lock.ID)...)
	applied := m.run(laptop, m.block(ciPage, "rm procsafe-imports.tf"), append(env, "TF_CLI_ARGS_apply=-auto-approve")...)
	require.Contains(t, applied, "1 imported")
	require.Contains(t, m.startGitLabPipeline().Exits(0), "0 added")
	require.Contains(t, string(backend.State("prod")), created)
}

func TestTerragruntKeepsAnUnsavedState(t *testing.T) {
	t.Parallel()
	m, backend := newMachine(t, nil, testkit.Tofu, testkit.Terragrunt), httpbackend.ForTest(t)
	m.env = append(m.env, tfrig.FirstOnPath(m.installStandIn("tofu"), m.env))
	m.env = append(m.env, environment(parse[gitlabPipeline](m, m.block(ciPage, "stages:")).Variables)...)
	m.write("home/repo/module/main.tf", backend.HCL("prod"), `resource "terraform_data" "wanted" {}`)
	m.write("home/repo/unit/terragrunt.hcl", `terraform { source = "../module" }`)
	m.commit("home/repo")
	job := func(dir, block string, code int) string {
		t.Helper()
		checkout, env := m.throwAwayRunner()
		return m.start(checkout+dir, m.block(ciPage, block), env...).Exits(code)
	}

	mend := backend.Inject("prod", httpbackend.Fault{Op: httpbackend.Save, Status: http.StatusForbidden})
	require.Contains(t, job("", "--all", 1), "errored.tfstate")
	mend()
	require.Contains(t, job("", "--all", 1), "procsafe resolve")
	require.Empty(t, backend.State("prod"))
	job("/unit", "-push", 0)
	require.Contains(t, job("", "--all", 0), "No changes")
}
