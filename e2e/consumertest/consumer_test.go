// Package consumertest adopts the library from a new module, as a user would.
package consumertest

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/internal/testkit"
)

const module = "github.com/procsafe/procsafe"

func TestMain(m *testing.M) { testkit.Main(m, nil) }

func run(t *testing.T, dir string, env []string, argv ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	cmd.Env = append(append(cmd.Environ(), "GIT_CONFIG_GLOBAL="+os.DevNull, "GIT_CONFIG_NOSYSTEM=1"), env...)
	out, err := cmd.Output()
	require.NoError(t, err, "%s\n%s", argv, &stderr)
	return strings.TrimSpace(string(out))
}

// publish commits the working tree, as it is now, to a new bare repository.
func publish(t *testing.T) (url, commit string) {
	bare := t.TempDir()
	run(t, bare, nil, "git", "init", "--bare", "--initial-branch=main")
	env := []string{"GIT_DIR=" + bare, "GIT_WORK_TREE=" + testkit.RepoRoot()}
	run(t, testkit.RepoRoot(), env, "git", "add", "--all")
	run(t, testkit.RepoRoot(), env, "git", "-c", "user.name=test", "-c", "user.email=test@procsafe.test",
		"-c", "gc.auto=0", "-c", "maintenance.auto=false", "commit", "--message=snapshot")
	return "file://" + bare, run(t, bare, nil, "git", "rev-parse", "HEAD")
}

func TestGoGetThenVendor(t *testing.T) {
	url, commit := publish(t)
	run(t, testkit.RepoRoot(), nil, "go", "mod", "download")
	downloaded := filepath.Join(run(t, ".", nil, "go", "env", "GOMODCACHE"), "cache", "download")
	env := []string{
		// The library comes by git, and its dependencies from this machine's cache.
		"GOPRIVATE=" + module, "GIT_ALLOW_PROTOCOL=file",
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url." + url + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + module,
		"GOPROXY=file://" + downloaded, "GOSUMDB=off", "GOWORK=off",
		"GOMODCACHE=" + t.TempDir(), "GOFLAGS=-modcacherw",
	}
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS("testdata")))
	want := commit + "\nexit status 7\nfalse"

	run(t, dir, env, "go", "mod", "init", "consumer")
	run(t, dir, env, "go", "get", module+"@main")
	require.Equal(t, want, run(t, dir, env, "go", "run", ".", url, t.TempDir()))

	run(t, dir, env, "go", "mod", "vendor")
	offline := []string{"GOPROXY=off", "GOMODCACHE=" + t.TempDir(), "GOWORK=off", "GOFLAGS=-mod=vendor"}
	require.Equal(t, want, run(t, dir, offline, "go", "run", ".", url, t.TempDir()))
}
