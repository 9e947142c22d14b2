// Package disttest installs procsafe in each way that docs/install.md gives, and does a job with it.
// "make test-dist" runs all of it, on the archives of "make dist".
package disttest

import (
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/e2e/internal/console"
	"github.com/procsafe/procsafe/e2e/internal/gobuild"
	"github.com/procsafe/procsafe/e2e/internal/httpbackend"
	"github.com/procsafe/procsafe/e2e/internal/manual"
	"github.com/procsafe/procsafe/e2e/internal/registry"
	"github.com/procsafe/procsafe/e2e/internal/tfrig"
	"github.com/procsafe/procsafe/internal/testkit"
)

var dist = flag.String("dist", "", `the folder that "make dist" has filled`)

func TestMain(m *testing.M) { testkit.Main(m, nil) }

const (
	releases = "https://" + gobuild.Module + "/releases"
	tag      = "v0.9.0"
	archive  = "procsafe_" + runtime.GOOS + "_" + runtime.GOARCH + ".tar.gz"
)

var provider = registry.Package{Name: "slow", Version: "1.0.0"}

func needDist(t *testing.T) {
	if *dist == "" {
		t.Skip(`it needs the archives: run "make test-dist"`)
	}
}

// releaseFiles returns a folder with the archive and checksums.txt. Without -dist it packs them itself, with an
// empty file for procsafe-store, which takes minutes to build.
func releaseFiles(t *testing.T) string {
	if *dist != "" {
		return *dist
	}
	program := gobuild.Procsafe(t)
	const pack = `cp "$1" . && install /dev/null procsafe-store &&
		tar -c procsafe procsafe-store | gzip -1 >"$2" && sha256sum "$2" >checksums.txt`
	dir := t.TempDir()
	gobuild.Run(t, dir, nil, "sh", "-c", pack, "sh", program, archive)
	return dir
}

// serve returns the address that stands for releases, where tag is the only one.
func serve(t *testing.T, files string) string {
	mux := http.NewServeMux()
	mux.HandleFunc("/download/"+tag+"/{file}", func(w http.ResponseWriter, r *http.Request) {
		http.ServeFile(w, r, filepath.Join(files, r.PathValue("file")))
	})
	mux.HandleFunc("/latest/download/{file}", func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, "/download/"+tag+"/"+r.PathValue("file"), http.StatusFound)
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server.URL
}

// documented returns the code block of the page that contains text.
func documented(t *testing.T, text string) string {
	return manual.Blocks(t, "docs/install.md", text)[0]
}

// A machine has one tool, a root module, and a user who is not root. It has no procsafe.
type machine struct {
	*testing.T
	backend *httpbackend.Server
	home    string // the user's
	root    string // the root module
	tools   string // the folder of the tool
	tool    string // its name
	env     []string
}

func newMachine(t *testing.T, tool testkit.Tool) *machine {
	rig := tfrig.ForTest(t, tool, registry.ForTest(t, provider))
	m := &machine{T: t, backend: httpbackend.ForTest(t), tool: filepath.Base(rig.Tool),
		home: rig.Dir, root: rig.Dir + "/root", tools: rig.Dir + "/tools"}
	require.NoError(t, tfrig.WriteRoot(m.root, m.backend.HCL("prod"), tfrig.Uses(provider)))
	m.env = append(rig.Env, "PATH="+m.tools+":/usr/bin:/bin", "SSL_CERT_FILE=", "USER=ci")
	// Copies, since the checkout may lie in root's home.
	gobuild.Run(t, m.home, nil, "install", "-D", rig.Tool, m.tools+"/"+m.tool)
	gobuild.Run(t, m.home, nil, "install", "-D", testkit.RepoRoot()+"/scripts/action.sh", "action/scripts/action.sh")
	if os.Getuid() == 0 {
		gobuild.Run(t, m.home, nil, "chown", "-R", fmt.Sprint(console.Nobody, ":", console.Nobody), ".")
	}
	return m
}

// run runs a script as the user, in the root module, and returns its output.
func (m *machine) run(script string, code int, env ...string) string {
	m.Helper()
	cmd := exec.Command("bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", script)
	cmd.Dir, cmd.Env = m.root, slices.Concat(m.env, env)
	cmd.SysProcAttr = console.Unprivileged()
	return console.Start(m.T, cmd).Exits(code)
}

// doJob calls the tool by its plain name, after setUp. Only the stand-in can have told the journal and the cache.
func (m *machine) doJob(setUp string) {
	m.Helper()
	const job = "TF init -input=false\nTF plan -input=false -out=tfplan\nTF apply tfplan\n"
	require.NotContains(m, m.run(setUp+strings.ReplaceAll(job, "TF", m.tool), 0), "procsafe: ")
	require.Contains(m, string(m.backend.State("prod")), "example")
	status := m.run(setUp+"procsafe status", 0)
	require.Contains(m, status, " apply ")
	require.Contains(m, status, "providers: 1")
}
