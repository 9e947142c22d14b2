package cachedir

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"slices"
	"time"

	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/internal/cmdutil"
	"github.com/procsafe/procsafe/internal/tf"
	"github.com/procsafe/procsafe/internal/tf/tfstop"
)

// A command is the tool of Init.
type command struct {
	cmd     *exec.Cmd
	opts    execx.Options
	history *history
	result  *execx.Result // receives how the tool ended
}

func (c *command) invocation() (tf.Invocation, error) {
	if c.cmd == nil {
		return tf.Invocation{}, errors.New("newCmd returned nil")
	}
	inv, err := tf.FromCmd(c.cmd)
	if err == nil && (inv.Subcommand != "init" || c.cmd.Args[1] == "-c") {
		err = errors.New(`the command is not "TOOL [-chdir=DIR] init ...": run a shell or another wrapper through InitFunc`)
	}
	return inv, err
}

func (c *command) executable() string { return tf.Resolve(cmp.Or(c.cmd.Dir, "."), c.cmd.Path) }

func (c *command) stdout() io.Writer {
	if c.cmd.Stdout == nil {
		return io.Discard
	}
	return c.cmd.Stdout
}

func (c *command) run(ctx context.Context, given seeded, seen *progress) *Error {
	inv, _ := c.invocation() // the attempt has checked it
	if c.history.copied {
		// The tool would refuse to copy the module over its own copy. The last value counts.
		c.cmd.Args = append(slices.Clip(c.cmd.Args), "-from-module=")
	}
	c.cmd.Env = c.cmd.Environ()
	for name, value := range given.env {
		if value == "" {
			c.cmd.Env = cmdutil.Unsetenv(c.cmd.Env, name)
		} else {
			c.cmd.Env = cmdutil.Setenv(c.cmd.Env, name, value)
		}
	}
	output := execx.NewCapture(outputLimit)
	stdout, stderr := seen.follow(&seen.stdout), seen.follow(&seen.stderr)
	var edit func(io.Writer) io.Writer
	shown := c.history.stdout.begin(inv.Bool("json", false), given.completed())
	if shown != nil {
		edit = shown.passTo
		c.history.stdout.sendTo(c.cmd.Stdout)
	}
	untap, err := cmdutil.TapEdited(c.cmd, io.MultiWriter(output, stdout), io.MultiWriter(output, stderr), edit)
	var result execx.Result
	if err == nil {
		result, err = c.runToEnd(ctx, seen)
		untap()
		_, _ = stdout.Close(), stderr.Close() // for a last line with no end
		*c.result = result
	}
	// If the store cannot stand in for the registry, the outage is the init's error.
	c.history.stdout.end(shown, err == nil || !c.history.offline)
	begun, prompted := seen.past()
	c.history.copied = c.history.copied || begun && inv.Value("from-module") != ""
	c.history.once = inv.ReadsOnce() || prompted && runsOut(c.cmd.Stdin)
	if err == nil {
		return nil
	}
	failed := newFailure(ctx, err, output.String(), errorText(seen.errors(), output.String()))
	failed.detail = err.Error()
	if result.TimedOut || result.Canceled || result.OutOfMemory {
		failed.stoppedBy(err)
	}
	failed.phase = seen.currentPhase()
	return failed
}

// runsOut reports whether what the tool has read from stdin is gone. A person at a
// terminal can answer again.
func runsOut(stdin io.Reader) bool {
	if file, ok := stdin.(*os.File); ok {
		info, err := file.Stat()
		return err != nil || info.Mode()&os.ModeCharDevice == 0
	}
	return stdin != nil
}

// runToEnd is [execx.Run], except that a stop does not wait out the
// grace for a download or a clone. The tools ignore signals until that has ended,
// and hold no state lock meanwhile.
func (c *command) runToEnd(ctx context.Context, seen *progress) (execx.Result, error) {
	if c.opts.Grace == execx.NoEscalation {
		return execx.Run(ctx, c.cmd, tfstop.WithDefaults(c.opts))
	}
	process, err := execx.Start(ctx, c.cmd, tfstop.WithDefaults(c.opts))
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
	for !cmdutil.ClosedWithin(process.Done(), downloadGrace) {
		if seen.currentPhase() != otherPhase {
			process.Kill()
		}
	}
	return process.Wait()
}

func (c *command) abandon() {
	if c.cmd != nil && c.cmd.Process == nil {
		c.history.stdout.sendTo(c.cmd.Stdout) // for the ending of the attempt before
	}
	cmdutil.Abandon(c.cmd)
}
