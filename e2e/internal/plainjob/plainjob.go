// Package plainjob is a runner's job written the usual way, with os/exec alone.
// It is the baseline of the demo and the soak.
package plainjob

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"time"
)

// Sync clones url into dir, or fetches if it is there, and checks out rev.
func Sync(ctx context.Context, url, rev, dir string) error {
	if _, err := os.Stat(filepath.Join(dir, ".git")); errors.Is(err, fs.ErrNotExist) {
		if err := run(ctx, "", nil, "git", "clone", "--no-checkout", "--", url, dir); err != nil {
			return err
		}
	}
	if err := run(ctx, dir, nil, "git", "--git-dir=.git", "fetch", "origin"); err != nil {
		return err
	}
	return run(ctx, dir, nil, "git", "--git-dir=.git", "checkout", "--force", "--detach", rev)
}

// Plan inits and plans dir with the shared plugin cache and more environment.
func Plan(ctx context.Context, tool, dir, cache string, env ...string) error {
	if err := os.MkdirAll(cache, 0o755); err != nil {
		return err
	}
	env = append(env, "TF_PLUGIN_CACHE_DIR="+cache)
	if err := run(ctx, dir, env, tool, "init", "-input=false", "-no-color"); err != nil {
		return err
	}
	return run(ctx, dir, env, tool, "plan", "-input=false", "-no-color")
}

var headline = regexp.MustCompile(`(?m)^(?:Error|error|fatal): (.*)`)

func run(ctx context.Context, dir string, env []string, program string, args ...string) error {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir = dir
	cmd.Env = append(cmd.Environ(), env...)
	cmd.WaitDelay = time.Second // or an orphan that holds the pipe would hang the job
	out, err := cmd.CombinedOutput()
	if match := headline.FindSubmatch(out); err != nil && match != nil {
		return fmt.Errorf("%s: %s", filepath.Base(program), match[1])
	}
	return err
}
