package gobuild

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/internal/testkit"
)

// Module is this library's path.
const Module = "github.com/procsafe/procsafe"

// Run returns the output of a command that must succeed, away from git's config.
func Run(t *testing.T, dir string, env []string, argv ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	cmd.Env = append(append(cmd.Environ(), "GIT_CONFIG_GLOBAL="+os.DevNull, "GIT_CONFIG_NOSYSTEM=1"), env...)
	out, err := cmd.Output()
	require.NoError(t, err, "%s\n%s", argv, &stderr)
	return strings.TrimSpace(string(out))
}

// Publish commits the working tree, as it is now, to a new bare repository. With
// env, the go command gets the library from there, and calls no server.
func Publish(t *testing.T) (url, commit string, env []string) {
	bare := t.TempDir()
	Run(t, bare, nil, "git", "init", "--bare", "--initial-branch=main")
	env = []string{"GIT_DIR=" + bare, "GIT_WORK_TREE=" + testkit.RepoRoot()}
	Run(t, testkit.RepoRoot(), env, "git", "add", "--all")
	Run(t, testkit.RepoRoot(), env, "git", "-c", "user.name=test", "-c", "user.email=test@procsafe.test",
		"-c", "gc.auto=0", "-c", "maintenance.auto=false", "commit", "--message=snapshot")
	Run(t, testkit.RepoRoot(), nil, "go", "mod", "download")
	downloaded := filepath.Join(Run(t, ".", nil, "go", "env", "GOMODCACHE"), "cache", "download")
	url = "file://" + bare
	return url, Run(t, bare, nil, "git", "rev-parse", "HEAD"), []string{
		"GOPRIVATE=" + Module, "GIT_ALLOW_PROTOCOL=file",
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url." + url + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + Module,
		"GOPROXY=file://" + downloaded, "GOSUMDB=off", "GOWORK=off",
		"GOMODCACHE=" + t.TempDir(), "GOFLAGS=-modcacherw",
	}
}
