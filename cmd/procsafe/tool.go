package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/procsafe/procsafe/statelock"
	"github.com/procsafe/procsafe/tfrun"
)

// triedVariable passes a trail to the program that was taken for the tool.
const triedVariable = "PROCSAFE_TRIED"

// A trail lists the programs that one command has been handed to. A copy of
// procsafe, a wrapper script or a version manager's shim can hand it back, and
// without the trail the two would start each other for ever.
type trail struct {
	// command tells that from a new command which the real tool has started,
	// as in a provisioner.
	command string
	tried   []string
}

// inheritedTrail returns the trail of the command with these arguments.
func inheritedTrail(args []string) trail {
	subcommand, dir, _ := statelock.Workspace{Args: args}.Command() // "" only makes commands look more alike
	dir, _ = filepath.EvalSymlinks(dir)
	t := trail{command: fmt.Sprintf("%.8x", sha256.Sum256([]byte(dir+"\x00"+subcommand)))}
	if inherited := strings.Split(os.Getenv(triedVariable), "\n"); inherited[0] == t.command {
		t.tried = inherited[1:]
	}
	return t
}

// extend makes the trail, with tool added, the one that children inherit.
func (t trail) extend(tool string) error {
	return os.Setenv(triedVariable, strings.Join(slices.Concat([]string{t.command}, t.tried, []string{tool}), "\n"))
}

// findTool returns the absolute path of the real tool: the one in PROCSAFE_TOOL,
// or else the first on PATH. It is neither this program nor one that was tried.
func findTool(name string, tried []string) (string, error) {
	self, err := os.Executable()
	if err != nil {
		self, _ = exec.LookPath(os.Args[0]) // without /proc; the trail still ends a loop
	}
	skip := append(slices.Clip(tried), self)
	problem := "the real " + name + " is not on PATH: install it, or set " + toolVariable + " to its path"
	if named := setting(toolVariable); named != "" && len(tried) == 0 {
		name = named
		problem = fmt.Sprintf("%s is %q, which is no program, or is procsafe again: set it to the real tool's path", toolVariable, named)
	}
	for _, candidate := range candidates(name) {
		path, err := exec.LookPath(candidate)
		if err == nil && !slices.ContainsFunc(skip, func(other string) bool { return sameFile(path, other) }) {
			return filepath.Abs(path)
		}
	}
	return "", errors.New(problem)
}

func candidates(name string) []string {
	if filepath.Base(name) != name {
		return []string{name}
	}
	var paths []string
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		if filepath.IsAbs(dir) { // never a program from the checkout
			paths = append(paths, filepath.Join(dir, name))
		}
	}
	return paths
}

// toolForDirectory finds the tool for an operator's command. It prefers the one that the journal has for
// this directory, since each refuses the other's .terraform.
func toolForDirectory(ctx context.Context) (string, error) {
	names := []string{"terraform", "tofu"}
	if lockFile, _ := os.ReadFile(".terraform.lock.hcl"); strings.Contains(string(lockFile), `"tofu init"`) {
		slices.Reverse(names)
	}
	if runner, err := openRunner(tfrun.Options{}); err == nil {
		states, _ := runner.Guard().States(ctx) // the rest still serves
		slices.SortFunc(states, func(a, b statelock.State) int { return a.LastUsed.Compare(b.LastUsed) })
		for _, state := range states {
			if run := state.LastRun; run != nil && toolName.MatchString(filepath.Base(run.Tool)) && sameFile(run.Dir, ".") {
				names = slices.Insert(names, 0, filepath.Base(run.Tool))
			}
		}
	}
	for _, name := range names {
		if path, err := findTool(name, nil); err == nil {
			return path, nil
		}
	}
	return findTool(names[0], nil)
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}
