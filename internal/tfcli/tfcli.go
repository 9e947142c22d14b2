// Package tfcli reads a terraform or tofu command line, and the environment
// that goes with it, as the tool itself does.
package tfcli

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

// An Invocation is one run of the tool.
type Invocation struct {
	// StartDir is the absolute directory that the process starts in.
	StartDir string
	// Chdir is the value of -chdir as it was given, or "".
	Chdir string
	// Dir is the absolute directory of the root module: StartDir, then Chdir.
	Dir string
	// DataDir is the absolute TF_DATA_DIR, by default Dir/.terraform.
	DataDir string
	// Subcommand is the first argument that is not an option, such as "init"
	// or "state". It is "" if there is none.
	Subcommand string
	// Args follow the subcommand: those from TF_CLI_ARGS_<subcommand>, then
	// from TF_CLI_ARGS, then from the command line.
	Args []string
	// Env is the environment of the process.
	Env []string
}

// FromCmd reads a command that has not been started.
func FromCmd(cmd *exec.Cmd) (Invocation, error) {
	var args []string
	if len(cmd.Args) > 0 {
		args = cmd.Args[1:]
	}
	return Parse(cmd.Dir, args, cmd.Environ())
}

// Parse reads a run that starts in dir ("": the current directory) with args,
// which omit the program name, and env (nil: this process's). Its errors
// quote neither.
func Parse(dir string, args, env []string) (Invocation, error) {
	if env == nil {
		env = os.Environ()
	}
	startDir, err := absolute(dir)
	if err != nil {
		return Invocation{}, err
	}
	inv := Invocation{StartDir: startDir, Env: env}
	for len(args) > 0 && inv.Subcommand == "" {
		arg := args[0]
		args = args[1:]
		switch {
		case arg == "-chdir" || arg == "-chdir=":
			return Invocation{}, errors.New("-chdir needs an equals sign and a directory, as in -chdir=example")
		case strings.HasPrefix(arg, "-chdir="):
			inv.Chdir = strings.TrimPrefix(arg, "-chdir=")
		case !strings.HasPrefix(arg, "-"):
			inv.Subcommand = arg
		}
	}
	inv.Dir = Resolve(startDir, inv.Chdir)
	inv.DataDir = filepath.Join(inv.Dir, ".terraform")
	if dataDir := inv.Getenv("TF_DATA_DIR"); dataDir != "" {
		inv.DataDir = Resolve(inv.Dir, dataDir)
	}
	for _, name := range []string{"TF_CLI_ARGS_" + strings.ReplaceAll(inv.Subcommand, "-", "_"), "TF_CLI_ARGS"} {
		words, err := splitWords(inv.Getenv(name))
		if err != nil {
			return Invocation{}, fmt.Errorf("%s %w", name, err)
		}
		inv.Args = append(inv.Args, words...)
	}
	inv.Args = append(inv.Args, args...)
	return inv, nil
}

// Getenv returns a variable of the run's environment, or "".
func (inv Invocation) Getenv(name string) string {
	return cmdutil.Getenv(inv.Env, name)
}

func absolute(dir string) (string, error) {
	if filepath.IsAbs(dir) {
		return Resolve("", dir), nil
	}
	current, err := os.Getwd()
	if err != nil {
		return "", err
	}
	return Resolve(current, dir), nil
}

// Resolve returns the absolute path that path names for a process in dir.
// Unlike [filepath.Join], it follows a symbolic link before a "..", as the
// kernel does.
func Resolve(dir, path string) string {
	if !filepath.IsAbs(path) {
		path = dir + string(filepath.Separator) + path
	}
	elements := strings.Split(filepath.ToSlash(path), "/")
	for i, element := range slices.Backward(elements) {
		if element != ".." {
			continue
		}
		if parent, err := filepath.EvalSymlinks(strings.Join(elements[:i+1], "/")); err == nil {
			return filepath.Join(parent, filepath.Join(elements[i+1:]...))
		}
	}
	return filepath.Clean(path)
}
