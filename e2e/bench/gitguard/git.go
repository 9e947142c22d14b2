package main

import (
	"io"
	"os"
	"strings"

	"github.com/procsafe/procsafe/e2e/internal/gitrig"
	"github.com/procsafe/procsafe/internal/testkit"
)

// A git is one version, isolated from the machine's config.
type git struct {
	gitrig.Git
	version string
}

func findGit(tool testkit.Tool, home string) (git, error) {
	path, err := tool.Find()
	if err != nil {
		return git{}, err
	}
	env := gitrig.Isolate([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + home}, os.DevNull)
	g := git{Git: gitrig.Git{Path: path, Env: env}}
	version, err := g.Run(home, "version")
	g.version = strings.TrimPrefix(version, "git version ")
	return g, err
}

// create makes a repository from a git fast-import stream for the branch main.
func (g git) create(dir string, history io.Reader) error {
	_, err := g.Run("", "init", "--quiet", "--initial-branch=main", dir)
	if err == nil {
		err = g.Import(dir, history)
	}
	return err
}

// commitOn is [gitrig.CommitHeader] for another branch, with a parent.
func commitOn(branch, parent string) string {
	return strings.Replace(gitrig.CommitHeader, "main", branch, 1) + "from refs/heads/" + parent + "\n"
}
