package tf

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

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
	// or "state". It is "" if there is none, and "version" or "help" if an option
	// makes the tool print that and do nothing else.
	Subcommand string
	// Args follow the subcommand: its second word, if it has one, then those from
	// TF_CLI_ARGS_<command>, from TF_CLI_ARGS, and from the command line.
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
	startDir, err := Absolute(dir)
	if err != nil {
		return Invocation{}, err
	}
	inv := Invocation{StartDir: startDir, Env: env}
	printsOnly := onlyPrints(args)
	for len(args) > 0 && inv.Subcommand == "" {
		arg := args[0]
		args = args[1:]
		// The forms other than -chdir=DIR are OpenTofu's, from 1.13.
		option, value, hasValue := strings.Cut(arg, "=")
		switch {
		case option == "-chdir" || option == "--chdir":
			if !hasValue && len(args) > 0 {
				value, args = args[0], args[1:]
			}
			if inv.Chdir = value; value == "" {
				return Invocation{}, errors.New("-chdir needs a directory, as in -chdir=example")
			}
		case !strings.HasPrefix(arg, "-"):
			inv.Subcommand = arg
		}
	}
	if printsOnly != "" && !isWrapper(inv.Subcommand) {
		inv.Subcommand = printsOnly
	}
	command := inv.Subcommand
	if len(args) > 0 && slices.Contains(nestedCommands[command], args[0]) {
		command, inv.Args, args = command+"_"+args[0], []string{args[0]}, args[1:]
	}
	inv.Dir = Resolve(startDir, inv.Chdir)
	inv.DataDir = filepath.Join(inv.Dir, ".terraform")
	if dataDir := inv.Getenv("TF_DATA_DIR"); dataDir != "" {
		inv.DataDir = Resolve(inv.Dir, dataDir)
	}
	for _, name := range []string{"TF_CLI_ARGS_" + strings.ReplaceAll(command, "-", "_"), "TF_CLI_ARGS"} {
		words, err := splitWords(inv.Getenv(name))
		if err != nil {
			return Invocation{}, fmt.Errorf("%s %w", name, err)
		}
		inv.Args = append(inv.Args, words...)
	}
	inv.Args = append(inv.Args, args...)
	return inv, nil
}

// nestedCommands have a variable for each second word, such as TF_CLI_ARGS_state_rm.
var nestedCommands = map[string][]string{
	"state":     {"identities", "list", "ls", "move", "mv", "pull", "push", "remove", "replace-provider", "rm", "show"},
	"workspace": {"delete", "list", "new", "select", "show"},
	"env":       {"delete", "list", "new", "select"},
	"providers": {"lock", "mirror", "schema"},
	"metadata":  {"functions"},
}

// onlyPrints returns the subcommand that an option stands for, or "". The tool looks
// for these wherever they are.
func onlyPrints(args []string) string {
	isAny := func(options ...string) func(string) bool {
		return func(arg string) bool { return slices.Contains(options, arg) }
	}
	if slices.ContainsFunc(args, isAny("-v", "-version", "--version")) {
		return "version"
	}
	if end := slices.Index(args, "--"); end >= 0 {
		args = args[:end]
	}
	if slices.ContainsFunc(args, isAny("-h", "-help", "--help")) {
		return "help"
	}
	return ""
}

// isWrapper reports a first word that is none of the tool's, as in "bash -v run.sh".
func isWrapper(word string) bool {
	return strings.ContainsFunc(word, func(r rune) bool { return r != '-' && !unicode.IsLower(r) })
}

// Getenv returns a variable of the run's environment, or "".
func (inv Invocation) Getenv(name string) string {
	return cmdutil.Getenv(inv.Env, name)
}

// Absolute is [Resolve] for this process.
func Absolute(dir string) (string, error) {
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
