package modules

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/internal/cmdutil"
	"github.com/procsafe/procsafe/internal/gitfail"
	"github.com/procsafe/procsafe/internal/gitmirror"
)

// parseClone understands the clones of terraform and tofu, and no others:
//
//	clone [--depth N --branch NAME] [--] URL DIR
func parseClone(args []string) (clone gitmirror.Clone, understood bool) {
	if len(args) == 0 || args[0] != "clone" {
		return clone, false
	}
	args = args[1:]
	if len(args) > 2 && args[0] == "--depth" {
		if clone.Depth, _ = strconv.Atoi(args[1]); clone.Depth < 1 { // as it is after an error
			return clone, false
		}
		if args = args[2:]; len(args) > 2 && args[0] == "--branch" {
			clone.Branch, args = args[1], args[2:]
		}
	}
	if len(args) > 0 && args[0] == "--" {
		args = args[1:]
	}
	if len(args) != 2 || slices.ContainsFunc(args, func(arg string) bool { return arg == "" || arg[0] == '-' }) {
		return clone, false
	}
	clone.URL, clone.Dir = args[0], args[1]
	return clone, true
}

// findGit is [exec.LookPath] for another PATH than this process's.
func findGit(path string) (program string, found bool) {
	for _, dir := range filepath.SplitList(path) {
		if program, err := exec.LookPath(filepath.Join(dir, "git")); err == nil && filepath.IsAbs(dir) {
			return program, true
		}
	}
	return "", false
}

// LocalGit returns the git on the PATH of env, or nil, for commands that need no
// network. The user's settings have no say in those.
func LocalGit(env []string) gitmirror.Git {
	program, found := findGit(cmdutil.Getenv(env, "PATH"))
	if !found {
		return nil
	}
	env = slices.DeleteFunc(slices.Clone(env), func(entry string) bool {
		return strings.HasPrefix(entry, "GIT_") && !strings.HasPrefix(entry, "GIT_EXEC_PATH=")
	})
	env = append(env, "LC_ALL=C", "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL="+os.DevNull)
	return func(ctx context.Context, stdin string, args ...string) (string, error) {
		var stdout strings.Builder
		cmd := exec.Command(program, args...)
		stderr := execx.NewCapture(16 << 10)
		cmd.Env, cmd.Stdout, cmd.Stderr = env, &stdout, stderr
		if stdin != "" {
			cmd.Stdin = strings.NewReader(stdin)
		}
		if _, err := execx.Run(ctx, cmd, execx.Options{}); err != nil {
			if cause := gitfail.Explain(stderr.String()); cause.Text != "" {
				err = fmt.Errorf("%w: %w", cause, err)
			}
			return "", fmt.Errorf("git failed in the clone: %w", err)
		}
		return stdout.String(), nil
	}
}
