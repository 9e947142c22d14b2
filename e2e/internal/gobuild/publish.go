package gobuild

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/e2e/internal/console"
	"github.com/procsafe/procsafe/e2e/internal/gitrig"
	"github.com/procsafe/procsafe/internal/testkit"
)

// Module is this library's path.
const Module = "github.com/procsafe/procsafe"

// Run returns the output of a command that must succeed, away from git's config.
func Run(t *testing.T, dir string, env []string, argv ...string) string {
	t.Helper()
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir = dir
	cmd.Env = append(gitrig.Isolate(cmd.Environ(), os.DevNull), env...)
	out, err := console.Output(cmd)
	require.NoError(t, err)
	return out
}

// Publish commits the working tree, as it is now, to a new bare repository. With
// env, the go command gets the library from there, and calls no server.
func Publish(t *testing.T) (url, commit string, env []string) {
	bare := t.TempDir()
	Run(t, bare, nil, "git", "init", "--bare", "--initial-branch=main")
	git := gitrig.Unconfigured()
	git.Env = append(git.Env, "GIT_DIR="+bare, "GIT_WORK_TREE="+testkit.RepoRoot())
	commit, err := git.CommitAll(testkit.RepoRoot(), "snapshot")
	require.NoError(t, err)
	Run(t, testkit.RepoRoot(), nil, "go", "mod", "download")
	downloaded := filepath.Join(Run(t, ".", nil, "go", "env", "GOMODCACHE"), "cache", "download")
	url = "file://" + bare
	return url, commit, []string{
		"GOPRIVATE=" + Module, "GIT_ALLOW_PROTOCOL=file",
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url." + url + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + Module,
		"GOPROXY=file://" + downloaded, "GOSUMDB=off", "GOWORK=off",
		"GOMODCACHE=" + t.TempDir(), "GOFLAGS=-modcacherw",
	}
}
