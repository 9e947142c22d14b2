package main

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"

	"github.com/procsafe/procsafe/internal/testkit"
)

// A git is one version, isolated from the machine's config.
type git struct {
	path, version string
	env           []string
}

func findGit(tool testkit.Tool, home string) (git, error) {
	path, err := tool.Find()
	if err != nil {
		return git{}, err
	}
	g := git{path: path, env: []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + home, "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=" + os.DevNull,
	}}
	version, err := g.run(home, nil, "version")
	g.version = strings.TrimPrefix(version, "git version ")
	return g, err
}

func (g git) command(dir string, args ...string) *exec.Cmd {
	cmd := exec.Command(g.path, args...)
	cmd.Dir, cmd.Env = dir, g.env
	return cmd
}

func (g git) run(dir string, stdin io.Reader, args ...string) (string, error) {
	cmd := g.command(dir, args...)
	cmd.Stdin = stdin
	out, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("git %s: %w: %s", args[0], err, out)
	}
	return strings.TrimSpace(string(out)), nil
}

// create makes a repository from a git fast-import stream for the branch main.
func (g git) create(dir string, history io.Reader) error {
	_, err := g.run("", nil, "init", "--quiet", "--initial-branch=main", dir)
	if err == nil {
		_, err = g.run(dir, history, "fast-import", "--quiet")
	}
	return err
}

const commitHeader = "commit refs/heads/main\ncommitter Bench <bench@example.invalid> 0 +0000\ndata 0\n"
