package tfrun

import (
	"context"
	"errors"
	"os/exec"
	"slices"

	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/internal/cmdutil"
	"github.com/procsafe/procsafe/internal/moduledir"
	"github.com/procsafe/procsafe/internal/tf"
)

// ErrUnfinished means that the command was not started, since an init or get was stopped in
// its workspace. The tool would take a half-written module for whole, and plan to destroy
// its resources. The next init or get that is not stopped ends that.
//
// It refuses what reads modules, such as plan, apply, validate, test, providers, show of the state,
// and state show, mv and rm, also in a [Bare] Runner. It never refuses output, workspace,
// force-unlock, show of a plan, or state list, pull and push. An init of the plain tool does not
// end it.
var ErrUnfinished = moduledir.ErrUnfinished

// readsModules reports a command whose result depends on what the modules hold. A saved plan
// has their configuration, but its apply reads their other files.
func readsModules(inv tf.Invocation) bool {
	operands := inv.Operands()
	switch inv.Subcommand {
	case "show":
		return len(operands) == 0 && inv.Value("plan") == ""
	case "state":
		return len(operands) > 0 && !slices.Contains([]string{"list", "ls", "identities", "pull", "push"}, operands[0])
	}
	return slices.Contains([]string{
		"apply", "console", "destroy", "graph", "import", "modules", "plan",
		"providers", "query", "refresh", "taint", "test", "validate",
	}, inv.Subcommand)
}

// runMarked is [execx.Run], with the marker that an init or get needs outside the cache too.
func (c *call) runMarked(ctx context.Context, cmd *exec.Cmd, opts execx.Options) (execx.Result, error) {
	if cmd == nil || c.inv.Subcommand != "init" && c.inv.Subcommand != "get" {
		return execx.Run(ctx, cmd, opts)
	}
	install, err := moduledir.Lock(ctx, c.inv, func() {
		c.opts.Logger.InfoContext(ctx, "waiting for an earlier init or get of the workspace to end",
			"path", c.inv.Dir, "holder", "") // which is not known
	})
	defer install.Unlock()
	defer install.Report(ctx, c.opts.Logger)
	var env map[string]string
	if err == nil {
		ctx, env, err = install.Begin(ctx)
	}
	if errors.Is(err, ErrUnfinished) {
		cmdutil.Abandon(cmd)
		return execx.Result{ExitCode: -1}, err
	} else if err != nil && ctx.Err() == nil {
		c.missing = append(c.missing, err)
	}
	for name, value := range env {
		cmd.Env = cmdutil.Setenv(cmd.Environ(), name, value)
	}
	result, err := execx.Run(ctx, cmd, opts)
	outcome := moduledir.Failed
	if err == nil {
		outcome = moduledir.Succeeded
	} else if cmd.Process != nil && (moduledir.IsStop(result.ExitCode) || result.Canceled || result.TimedOut || result.OutOfMemory) {
		outcome = moduledir.Stopped
	}
	if endErr := install.End(ctx, outcome); endErr != nil {
		err = errors.Join(err, endErr)
	}
	return result, err
}
