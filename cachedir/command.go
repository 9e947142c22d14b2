package cachedir

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"slices"
	"sync"
	"time"

	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/internal/cmdutil"
	"github.com/procsafe/procsafe/internal/tf"
	"github.com/procsafe/procsafe/internal/tf/tfstop"
)

// progressLineLimit holds any line about a provider's installation.
const progressLineLimit = 2 << 10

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
	var stdout, stderr lockedCollector
	observe := func(errs io.Writer) io.Writer {
		return io.MultiWriter(output, errs, execx.Lines(progressLineLimit, seen.readLine))
	}
	var edit func(io.Writer) io.Writer
	shown := c.history.stdout.Begin(inv.Bool("json", false), given.completed())
	if shown != nil {
		edit = shown.To
		c.history.stdout.SendTo(c.cmd.Stdout)
	}
	untap, err := cmdutil.TapEdited(c.cmd, observe(&stdout), observe(&stderr), edit)
	var result execx.Result
	if err == nil {
		result, err = c.runToEnd(ctx, seen)
		untap()
		*c.result = result
	}
	// If the store cannot stand in for the registry, the outage is the init's error.
	c.history.stdout.End(shown, err == nil || !c.history.offline)
	begun, prompted := seen.past()
	c.history.copied = c.history.copied || begun && inv.Value("from-module") != ""
	c.history.once = inv.ReadsOnce() || prompted && runsOut(c.cmd.Stdin)
	if err == nil {
		return nil
	}
	failed := newFailure(ctx, err, output.String(), errorText(append(stderr.errors(), stdout.errors()...), output.String()))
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
	for {
		select {
		case <-process.Done():
			return process.Wait()
		case <-time.After(downloadGrace):
			if seen.currentPhase() != otherPhase {
				process.Kill()
			}
		}
	}
}

func (c *command) abandon() {
	if c.cmd != nil && c.cmd.Process == nil {
		c.history.stdout.SendTo(c.cmd.Stdout) // for the ending of the attempt before
	}
	cmdutil.Abandon(c.cmd)
}

// A lockedCollector can be read while a blocked writer still has it.
type lockedCollector struct {
	mu        sync.Mutex
	collector tf.Collector
}

func (l *lockedCollector) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.collector.Write(p)
}

func (l *lockedCollector) errors() []tf.Diagnostic {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.collector.Errors())
}
