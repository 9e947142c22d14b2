// Package gitrig runs real git away from this machine's configuration, and makes and serves the
// repositories that a runner syncs.
package gitrig

import (
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/procsafe/procsafe/e2e/internal/console"
)

const userName, userEmail = "test", "test@procsafe.test"

// Identity is the part of a configuration without which git refuses to commit.
const Identity = "[user]\n\tname = " + userName + "\n\temail = " + userEmail + "\n"

// Isolate returns a copy of env without git's variables, in which git reads one configuration
// besides a repository's own: the file config or, if that is "", the one in env's HOME.
func Isolate(env []string, config string) []string {
	env = slices.DeleteFunc(slices.Clone(env), func(entry string) bool { return strings.HasPrefix(entry, "GIT_") })
	if config != "" {
		env = append(env, "GIT_CONFIG_GLOBAL="+config)
	}
	return append(env, "GIT_CONFIG_NOSYSTEM=1")
}

// A Git is one build of git, and the whole environment of its commands.
type Git struct {
	Path string
	Env  []string
}

// In returns the git on PATH, for an environment that is isolated already.
func In(env []string) Git { return Git{Path: "git", Env: env} }

// Unconfigured returns the git on PATH, with no configuration.
func Unconfigured() Git { return In(Isolate(os.Environ(), os.DevNull)) }

// Command returns git's command for the directory.
func (g Git) Command(dir string, args ...string) *exec.Cmd {
	cmd := exec.Command(g.Path, args...)
	cmd.Dir, cmd.Env = dir, slices.Clip(g.Env)
	return cmd
}

// Run is [console.Output] for [Git.Command].
func (g Git) Run(dir string, args ...string) (string, error) {
	return console.Output(g.Command(dir, args...))
}

// CommitAll commits the work tree at dir, and returns the commit. It needs no [Identity], and starts
// no maintenance, which would outlast the test.
func (g Git) CommitAll(dir, message string) (string, error) {
	if _, err := g.Run(dir, "add", "--all"); err != nil {
		return "", err
	}
	_, err := g.Run(dir, "-c", "user.name="+userName, "-c", "user.email="+userEmail,
		"-c", "gc.auto=0", "-c", "maintenance.auto=false", "commit", "--message", message)
	if err != nil {
		return "", err
	}
	return g.Run(dir, "rev-parse", "HEAD")
}

// CommitHeader begins an empty commit on main, in a stream for [Git.Import].
const CommitHeader = "commit refs/heads/main\ncommitter Test <" + userEmail + "> 0 +0000\ndata 0\n"

// Import adds a git fast-import stream to the repository at dir.
func (g Git) Import(dir string, stream io.Reader) error {
	cmd := g.Command(dir, "fast-import", "--quiet")
	cmd.Stdin = stream
	_, err := console.Output(cmd)
	return err
}
