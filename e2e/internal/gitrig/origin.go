package gitrig

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// FilteredFile is the file whose checkout runs the script of [Origin.OnCheckout].
// Every commit changes it.
const FilteredFile = "revision.txt"

// An Origin is a repository with the branch main, and a configuration that can hold a checkout still.
type Origin struct {
	URL string

	dir     string
	commits int
}

// New makes an empty origin in dir.
func New(dir string) (*Origin, error) {
	const config = Identity + "[safe]\n\tdirectory = *\n" // clones may belong to another user than the origin
	o := &Origin{URL: "file://" + filepath.Join(dir, "origin"), dir: dir}
	err := errors.Join(os.MkdirAll(o.workTree(), 0o755), os.WriteFile(o.configFile(), []byte(config), 0o644))
	if err != nil {
		return nil, err
	}
	_, err = o.Git().Run(o.workTree(), "init", "--initial-branch=main")
	return o, err
}

func (o *Origin) workTree() string   { return filepath.Join(o.dir, "origin") }
func (o *Origin) configFile() string { return filepath.Join(o.dir, "gitconfig") }

// Env returns a copy of env in which git reads the origin's configuration alone.
func (o *Origin) Env(env []string) []string { return Isolate(env, o.configFile()) }

// Git returns a git that has the origin's configuration.
func (o *Origin) Git() Git { return In(o.Env(os.Environ())) }

// Commit adds the files, given by path, to main and returns the commit.
func (o *Origin) Commit(files map[string]string) (string, error) {
	o.commits++
	err := errors.Join(
		o.write(".gitattributes", FilteredFile+" filter=hold\n"),
		o.write(FilteredFile, fmt.Sprintln(o.commits)))
	for name, text := range files {
		err = errors.Join(err, o.write(name, text))
	}
	if err != nil {
		return "", err
	}
	return o.Git().CommitAll(o.workTree(), fmt.Sprint("revision ", o.commits))
}

// OnCheckout makes every checkout under Env run the shell command while it
// holds index.lock. The command must leave stdin and stdout alone.
func (o *Origin) OnCheckout(script string) error {
	filter := strings.ReplaceAll(script, "%", "%%") + "; cat"
	_, err := o.Git().Run(o.workTree(), "config", "--global", "filter.hold.smudge", filter)
	return err
}

func (o *Origin) write(name, text string) error {
	path := filepath.Join(o.workTree(), name)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, []byte(text), 0o644)
}
