// Package tfexectest runs terraform-exec's own end-to-end tests twice: with the plain
// tool as their binary, and with the stand-in. Whatever passes the first must pass
// the second.
package tfexectest

import (
	"flag"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/e2e/internal/gobuild"
	"github.com/procsafe/procsafe/e2e/internal/tfrig"
	"github.com/procsafe/procsafe/internal/testkit"
)

const (
	module       = "github.com/hashicorp/terraform-exec"
	suitePackage = module + "/tfexec/internal/e2etest"
)

var wanted = flag.Bool("suite", false, "fetch, build and run the suite")

// offered are the versions that the suite's fixtures ask for. One build serves as all.
var offered = map[string][]string{"null": {"3.0.0", "3.1.0"}, "random": {"3.1.3"}, "time": {"0.9.1"}}

var passedLine = regexp.MustCompile(`(?m)^\s*--- PASS: (\S+)`)

func TestWhatPassesWithTheToolPassesWithTheStandIn(t *testing.T) {
	if !*wanted {
		t.Skip("run make test-terraform-exec")
	}
	suite, fixtures := buildSuite(t)

	// Some fixtures name modules and providers of the public registry.
	outside := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) }))
	defer outside.Close()
	rig := tfrig.ForTest(t, testkit.Terraform, nil)
	require.NoError(t, rig.Configure(tfrig.FilesystemMirror(mirror(t))))
	standIn := filepath.Join(rig.LinkStandIn(t, gobuild.Procsafe(t)), "terraform")
	run := func(binary string) (passed []string, output string) {
		cmd := rig.Program(fixtures, suite, "-test.v", "-test.timeout=30m")
		cmd.Env = append(cmd.Env, "TFEXEC_E2ETEST_TERRAFORM_PATH="+binary, "HTTPS_PROXY="+outside.URL, "HTTP_PROXY="+outside.URL)
		out, _ := cmd.CombinedOutput() // some fail either way
		for _, match := range passedLine.FindAllSubmatch(out, -1) {
			passed = append(passed, string(match[1]))
		}
		t.Logf("%s: %d pass, %d fail", binary, len(passed), strings.Count(string(out), "--- FAIL"))
		return passed, string(out)
	}

	plain, output := run(rig.Tool)
	require.Contains(t, plain, "TestApply", output)
	ours, output := run(standIn)
	require.DirExists(t, rig.Dir+"/.cache/procsafe/journal")
	for _, name := range plain {
		_, log, _ := strings.Cut(output, "=== RUN   "+name+"\n")
		log, _, _ = strings.Cut(log, "=== RUN")
		assert.True(t, slices.Contains(ours, name), "%s\n%s", name, log)
	}
}

// buildSuite uses a module of its own, since the suite's dependencies are many.
func buildSuite(t *testing.T) (program, fixtures string) {
	goIn := func(dir string, args ...string) string {
		return gobuild.Run(t, dir, nil, append([]string{"go"}, args...)...)
	}
	dir := t.TempDir()
	goIn(dir, "mod", "init", "suite")
	goIn(dir, "get", "-t", suitePackage+"@"+goIn(".", "list", "-m", "-f", "{{.Version}}", module))
	goIn(dir, "test", "-c", "-o", "suite", suitePackage)
	return filepath.Join(dir, "suite"), goIn(dir, "list", "-f", "{{.Dir}}", suitePackage)
}

func mirror(t *testing.T) string {
	dir := t.TempDir()
	for name, versions := range offered {
		installed, _ := filepath.Glob(filepath.Join(testkit.RepoRoot(), ".tools", name, "plugins/*/*/*/*/*/terraform-provider-*"))
		require.NotEmpty(t, installed, "run scripts/install-tools.sh suite")
		for _, version := range versions {
			unpacked := filepath.Join(dir, "registry.terraform.io/hashicorp", name, version, runtime.GOOS+"_"+runtime.GOARCH)
			require.NoError(t, os.MkdirAll(unpacked, 0o755))
			require.NoError(t, os.Symlink(installed[0], filepath.Join(unpacked, "terraform-provider-"+name+"_v"+version)))
		}
	}
	return dir
}
