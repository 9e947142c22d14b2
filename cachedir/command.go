package cachedir

import (
	"context"
	"errors"
	"io"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/internal/cmdutil"
	"github.com/procsafe/procsafe/internal/tfcli"
	"github.com/procsafe/procsafe/internal/tfdiag"
)

// progressLineLimit holds any line about a provider's installation.
const progressLineLimit = 2 << 10

// A command is the tool of Init.
type command struct {
	cmd  *exec.Cmd
	opts execx.Options
}

func (c *command) invocation() (tfcli.Invocation, error) {
	if c.cmd == nil {
		return tfcli.Invocation{}, errors.New("newCmd returned nil")
	}
	inv, err := tfcli.FromCmd(c.cmd)
	if err == nil && (inv.Subcommand != "init" || c.cmd.Args[1] == "-c") {
		err = errors.New(`the command is not "TOOL [-chdir=DIR] init ...": run a shell or another wrapper through InitFunc`)
	}
	return inv, err
}

func (c *command) program() string { return filepath.Base(c.cmd.Path) }

func (c *command) run(ctx context.Context, env map[string]string, seen *progress) *Error {
	c.cmd.Env = c.cmd.Environ()
	for name, value := range env {
		if value == "" {
			c.cmd.Env = cmdutil.Unsetenv(c.cmd.Env, name)
		} else {
			c.cmd.Env = cmdutil.Setenv(c.cmd.Env, name, value)
		}
	}
	output := execx.NewCapture(outputLimit)
	var stdout, stderr lockedCollector
	observe := func(errs io.Writer) io.Writer {
		return io.MultiWriter(output, errs, execx.Lines(progressLineLimit, seen.readLine))
	}
	untap, err := cmdutil.Tap(c.cmd, observe(&stdout), observe(&stderr))
	var result execx.Result
	if err == nil {
		result, err = c.runToEnd(ctx, seen)
		untap()
	}
	if err == nil {
		return nil
	}
	failed := newFailure(ctx, err, output.String(), errorText(append(stderr.errors(), stdout.errors()...), output.String()))
	failed.detail = err.Error()
	if result.TimedOut || result.Canceled {
		failed.stoppedBy(err)
	}
	return failed
}

// runToEnd is [execx.Run], except that a stop does not wait out the default
// grace for a download. Terraform 1.15 ignores signals until that has ended, and
// holds no state lock meanwhile.
func (c *command) runToEnd(ctx context.Context, seen *progress) (execx.Result, error) {
	if c.opts.Grace != 0 {
		return execx.Run(ctx, c.cmd, tfcli.ExecOptions(c.opts))
	}
	process, err := execx.Start(ctx, c.cmd, tfcli.ExecOptions(c.opts))
	if err != nil {
		return execx.Result{ExitCode: -1}, err
	}
	var timeout <-chan time.Time
	if c.opts.Timeout > 0 {
		timeout = time.After(c.opts.Timeout)
	}
	select {
	case <-process.Done():
	case <-ctx.Done():
	case <-timeout:
	}
	for {
		select {
		case <-process.Done():
			return process.Wait()
		case <-time.After(downloadGrace):
			if _, installing := seen.snapshot(); len(installing) > 0 {
				process.Kill()
			}
		}
	}
}

func (c *command) abandon() { cmdutil.Abandon(c.cmd) }

// A lockedCollector can be read while a blocked writer still has it.
type lockedCollector struct {
	mu        sync.Mutex
	collector tfdiag.Collector
}

func (l *lockedCollector) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.collector.Write(p)
}

func (l *lockedCollector) errors() []tfdiag.Diagnostic {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.collector.Errors())
}
