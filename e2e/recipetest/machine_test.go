// Package recipetest takes from the manual the blocks that a user is told to paste,
// and runs them with the real tools, as a user who is not root.
package recipetest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/procsafe/procsafe/e2e/internal/console"
	"github.com/procsafe/procsafe/e2e/internal/gitrig"
	"github.com/procsafe/procsafe/e2e/internal/gobuild"
	"github.com/procsafe/procsafe/e2e/internal/manual"
	"github.com/procsafe/procsafe/e2e/internal/registry"
	"github.com/procsafe/procsafe/e2e/internal/tfrig"
	"github.com/procsafe/procsafe/internal/cmdutil"
	"github.com/procsafe/procsafe/internal/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m, nil) }

var (
	provider = registry.Package{Name: "slow", Version: "1.0.0"}
	bucket   = regexp.MustCompile(`s3://[^\s"']+`)
)

// A machine is a directory that stands for "/". The user can write to its home, tmp, store and atlantis-data.
type machine struct {
	*testing.T
	root string
	env  []string
	gate *testkit.Gate
}

// newMachine has the tools in usr/local/bin. reg may be nil.
func newMachine(t *testing.T, reg *registry.Registry, tools ...testkit.Tool) *machine {
	rig := tfrig.ForTest(t, testkit.Terraform, reg)
	m := &machine{T: t, root: rig.Dir}
	m.env = append(gitrig.Isolate(rig.Env, m.root+"/home/.gitconfig"),
		"HOME="+m.root+"/home", "PATH="+m.root+"/usr/local/bin:/usr/bin:/bin", "SSL_CERT_FILE=", "USER=ci")
	m.administer("mkdir -p usr/local/bin context gate home store atlantis-data")
	var err error
	m.gate, err = testkit.NewGate(m.root + "/gate")
	require.NoError(t, err)
	t.Cleanup(m.gate.Close)
	m.administer("chmod -R a+rX . && chmod a+w gate/*")
	if os.Getuid() == 0 {
		m.administer(fmt.Sprintf("chown %d home tmp store atlantis-data", console.Nobody))
	}
	for _, tool := range tools {
		m.install(tool.Path(t), "usr/local/bin")
	}
	m.install(gobuild.Procsafe(t), "context")
	// The store of these tests is a directory, which the command serves without its helper.
	m.administer("touch context/procsafe-store")
	m.write("home/.gitconfig", gitrig.Identity+"[init]\ndefaultBranch = main\n")
	return m
}

// administer runs a script at the machine's root, as whoever runs the tests.
func (m *machine) administer(script string) {
	m.Helper()
	cmd := exec.Command("sh", "-ec", "umask 022; "+script)
	cmd.Dir = m.root
	console.Start(m.T, cmd).Exits(0)
}

// install copies a program, since the checkout may lie in root's home.
func (m *machine) install(program, target string) {
	m.administer("install -m 755 " + testkit.ShellQuote(program) + " " + target)
}

func (m *machine) installExample(dir string) { m.install(gobuild.ForTest(m, dir), "usr/local/bin") }

// command is the user's. A relative dir starts at the machine's root.
func (m *machine) command(dir string, env []string, argv ...string) *exec.Cmd {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir, cmd.Env = filepath.Join(m.root, dir), slices.Concat(m.env, env)
	cmd.SysProcAttr = console.Unprivileged()
	return cmd
}

func (m *machine) start(dir, script string, env ...string) *console.Program {
	return console.Start(m.T, m.command(dir, env, "sh", "-ec", script))
}

// run returns the trimmed output of a script that must succeed.
func (m *machine) run(dir, script string, env ...string) string {
	m.Helper()
	return strings.TrimSpace(m.start(dir, script, env...).Exits(0))
}

func (m *machine) write(path string, texts ...string) {
	m.Helper()
	m.run(".", `mkdir -p "${FILE%/*}"; printf %s "$TEXT" >"$FILE"`, "FILE="+path, "TEXT="+strings.Join(texts, "\n"))
}

// commit commits all of dir, which need not be a repository yet, and returns the commit.
func (m *machine) commit(dir string) string {
	m.Helper()
	return m.run(dir, "git init -q; git add --all; git commit -qm change; git rev-parse HEAD")
}

// throwAwayRunner returns a new clone of home/repo, and the environment of a user who has nothing else.
// So PROCSAFE_DIR, which is under the home by default, is empty.
func (m *machine) throwAwayRunner() (checkout string, env []string) {
	home := m.run(".", `home=$(mktemp -d home/runnerXXXXXX); git clone -q home/repo $home/checkout; echo $home`)
	return home + "/checkout", []string{"HOME=" + m.root + "/" + home}
}

// block returns the page's one code block that contains text, with the machine's paths and store.
func (m *machine) block(page, text string) string {
	m.Helper()
	blocks := manual.Blocks(m, page, text)
	require.Len(m, blocks, 1, "blocks of %s that contain %q", page, text)
	paths := strings.NewReplacer("/usr/local", m.root+"/usr/local", "/atlantis-data", m.root+"/atlantis-data")
	return bucket.ReplaceAllLiteralString(paths.Replace(blocks[0]), "file://"+m.root+"/store")
}

// parse decodes a block. It refuses a key that into lacks, so nothing that is added to a recipe goes unrun.
func parse[T any](m *machine, block string) (into T) {
	m.Helper()
	decoder := yaml.NewDecoder(strings.NewReader(block))
	decoder.KnownFields(true)
	require.NoError(m, decoder.Decode(&into))
	return into
}

func environment(variables map[string]string) (env []string) {
	for name, value := range variables {
		env = append(env, name+"="+value)
	}
	return env
}

// lookUp returns a variable of the machine with env added.
func (m *machine) lookUp(name string, env ...string) string {
	return cmdutil.Getenv(slices.Concat(m.env, env), name)
}

// buildImage carries out the page's Dockerfile, with the machine as its base.
func (m *machine) buildImage(page string) {
	user := ""
	for line := range strings.Lines(strings.ReplaceAll(m.block(page, "FROM "), "\\\n", "")) {
		switch instruction, rest, _ := strings.Cut(strings.TrimSpace(line), " "); instruction {
		case "#", "ARG", "FROM":
		case "USER":
			user = rest
		case "COPY":
			m.administer("cd context; cp " + rest)
		case "RUN":
			require.Equal(m, "root", user, "the base image's user cannot write there")
			m.administer(rest)
		case "ENV":
			m.env = append(m.env, strings.Fields(os.Expand(rest, func(name string) string { return m.lookUp(name) }))...)
		default:
			require.FailNow(m, "unknown instruction", line)
		}
	}
	require.NotEqual(m, "root", user)
}

// installStandIn does what procsafe's action, and its lines for any image, do. It returns the links' directory.
func (m *machine) installStandIn(tool string) string {
	const links = "usr/local/lib/procsafe/bin"
	m.administer("cp context/procsafe usr/local/bin; mkdir -p " + links + `; ln -s "$PWD/usr/local/bin/procsafe" ` + links + "/" + tool)
	return m.root + "/" + links
}

// awaitStored returns once the store has the text. A run does not wait for its uploads, so no output tells.
func (m *machine) awaitStored(text string) {
	m.Helper()
	require.Eventually(m, func() bool {
		return exec.Command("grep", "-rqF", text, m.root+"/store").Run() == nil
	}, testkit.Patience, 50*time.Millisecond, "the store never had %s", text)
}

// stallingApply returns a configuration whose apply creates terraform_data.first, and then waits at the gate.
func (m *machine) stallingApply() string {
	return `resource "terraform_data" "first" {}` + "\n" +
		tfrig.Provisioned("slow", m.gate.Script(), "depends_on = [terraform_data.first]")
}

// killApply kills the job of a stallingApply, and returns the ID of what it had created.
func (m *machine) killApply(job *console.Program) string {
	id := regexp.MustCompile(`id=([\w-]+)`).FindStringSubmatch(job.Await("first: Creation complete"))[1]
	require.NoError(m, m.gate.Await(m.Context()))
	m.awaitStored(id)
	job.KillTree()
	m.gate.Open()
	return id
}
