// Package gitrig makes the upstream repository that a runner syncs, and a git
// configuration that can hold a checkout still.
package gitrig

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/procsafe/procsafe/internal/cmdutil"
)

// FilteredFile is the file whose checkout runs the script of [Origin.OnCheckout].
// Every commit changes it.
const FilteredFile = "revision.txt"

// An Origin is a repository with the branch main.
type Origin struct {
	URL string

	dir     string
	commits int
}

// New makes an empty origin in dir.
func New(dir string) (*Origin, error) {
	o := &Origin{URL: "file://" + filepath.Join(dir, "origin"), dir: dir}
	if err := errors.Join(os.MkdirAll(o.workTree(), 0o755), os.WriteFile(o.configFile(), []byte(baseConfig), 0o644)); err != nil {
		return nil, err
	}
	_, err := o.git("init", "--initial-branch=main")
	return o, err
}

// Clones may belong to another user than the origin.
const baseConfig = `[user]
	name = test
	email = test@procsafe.test
[safe]
	directory = *
`

func (o *Origin) workTree() string   { return filepath.Join(o.dir, "origin") }
func (o *Origin) configFile() string { return filepath.Join(o.dir, "gitconfig") }

// Env returns a copy of env in which git reads the rig's configuration alone.
func (o *Origin) Env(env []string) []string {
	return cmdutil.Setenv(cmdutil.Setenv(env, "GIT_CONFIG_GLOBAL", o.configFile()), "GIT_CONFIG_NOSYSTEM", "1")
}

// Commit adds the files, given by path, to main and returns the commit.
func (o *Origin) Commit(files map[string]string) (string, error) {
	o.commits++
	err := errors.Join(o.write(".gitattributes", FilteredFile+" filter=hold\n"), o.write(FilteredFile, fmt.Sprintln(o.commits)))
	for name, text := range files {
		err = errors.Join(err, o.write(name, text))
	}
	if err != nil {
		return "", err
	}
	if _, err := o.git("add", "--all"); err != nil {
		return "", err
	}
	if _, err := o.git("-c", "gc.auto=0", "-c", "maintenance.auto=false", "commit", "--message", fmt.Sprint("revision ", o.commits)); err != nil {
		return "", err
	}
	return o.git("rev-parse", "HEAD")
}

// OnCheckout makes every checkout under Env run the shell command while it
// holds index.lock. The command must leave stdin and stdout alone.
func (o *Origin) OnCheckout(script string) error {
	_, err := o.git("config", "--global", "filter.hold.smudge", strings.ReplaceAll(script, "%", "%%")+"; cat")
	return err
}

func (o *Origin) write(name, text string) error {
	path := filepath.Join(o.workTree(), name)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, []byte(text), 0o644)
}

func (o *Origin) git(args ...string) (string, error) {
	cmd := exec.Command("git", args...)
	cmd.Dir = o.workTree()
	cmd.Env = o.Env(slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "GIT_") }))
	out, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("git %s: %w\n%s", args[0], err, out)
	}
	return strings.TrimSpace(string(out)), nil
}
