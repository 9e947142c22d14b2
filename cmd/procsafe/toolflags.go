package main

import (
	"context"
	"flag"
	"log/slog"
	"os/exec"
	"path/filepath"

	"github.com/procsafe/procsafe/statelock"
	"github.com/procsafe/procsafe/tfrun"
)

// toolFlags say how an operator's command runs the tool.
type toolFlags struct {
	name     string
	varFiles []string
}

func defineToolFlags(flags *flag.FlagSet) *toolFlags {
	t := &toolFlags{}
	flags.StringVar(&t.name, "tool", "", "terraform, tofu or a `path` (default: the one that the run used)")
	flags.Func("var-file", "a `file` of variables that OpenTofu's backend needs (default: the run's)", func(path string) error {
		path, err := filepath.Abs(path)
		t.varFiles = append(t.varFiles, "-var-file="+path)
		return err
	})
	return t
}

// workspace is the current directory.
func (t *toolFlags) workspace() statelock.Workspace {
	return statelock.Workspace{Args: append([]string{"plan"}, t.varFiles...)}
}

// find takes the tool of the run, which may be "". A path from the journal is never run: its name is looked up.
func (t *toolFlags) find(ctx context.Context, ofRun string) (string, error) {
	switch name := filepath.Base(ofRun); {
	case t.name != "" && filepath.Base(t.name) != t.name:
		path, err := exec.LookPath(t.name)
		if err != nil {
			return "", err
		}
		return filepath.Abs(path) // it may be run from another directory
	case t.name != "":
		return findTool(t.name, nil)
	case toolName.MatchString(name):
		if path, err := findTool(name, nil); err == nil {
			return path, nil
		}
	}
	return toolForDirectory(ctx)
}

// options returns the flags for a line that repeats this command.
func (t *toolFlags) options(ofRun string) []string {
	if t.name != "" {
		return append([]string{"-tool", t.name}, t.varFiles...)
	}
	return append(toolOption(ofRun), t.varFiles...)
}

// toolOption names the tool of a run, which may be "", if a pasted line would not find it by itself.
func toolOption(ofRun string) []string {
	if ofRun == "" || isUsualTool(ofRun) {
		return nil
	}
	return []string{"-tool", ofRun}
}

// guardWith returns a Guard whose warnings are shown.
func guardWith(opts statelock.Options, stderr screen) (*statelock.Guard, error) {
	runner, err := openSharedRunner(tfrun.Options{State: opts, Logger: slog.New(newNotices(stderr))})
	if err != nil {
		return nil, err
	}
	return runner.Guard(), nil
}

// isUsualTool reports whether a pasted line finds this program by itself.
func isUsualTool(path string) bool {
	if name := filepath.Base(path); toolName.MatchString(name) && (name == path || isPortable()) {
		return true // on another machine, only its name means anything
	}
	usual, _ := findTool(filepath.Base(path), nil) // "" is the same as no file
	return setting(toolVariable) == "" && sameFile(path, usual)
}
