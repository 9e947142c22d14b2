package cachedir

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/procsafe/procsafe/cachedir/internal/forecast"
	"github.com/procsafe/procsafe/cachedir/internal/replay"
	"github.com/procsafe/procsafe/cachedir/internal/store"
	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/internal/tf"
)

const outputLimit = 64 << 10

// A tool is one run of terraform or tofu that has not started yet.
type tool interface {
	invocation() (tf.Invocation, error)
	// executable is "" if it is not known.
	executable() string

	// stdout is where the tool would print.
	stdout() io.Writer
	// run returns nil if the init succeeded. It shows the tool's output to seen,
	// if it can.
	run(ctx context.Context, given seeded, seen *progress) *Error
	// abandon frees what run would have.
	abandon()
}

// identify returns the zero Tool for an executable that is not known.
func identify(executable string) (tool replay.Tool) {
	if executable != "" {
		tool.Program = filepath.Base(executable)
	}
	if info, err := os.Stat(executable); err == nil {
		tool.Build = info.Size()
	}
	return tool
}

// runTool watches the tool while other inits may be waiting for its downloads.
func (a *attempt) runTool(ctx context.Context) {
	output := &progress{downloading: a.stage.Downloading}
	stop := a.claims.Watch(func() forecast.Activity {
		// The tool links a download once it is whole. Hashing it while the tool
		// fetches the next shortens the others' wait.
		for release, target := range a.plan.Workspace.Links() {
			if store.IsInWork(target) && a.stage.IsDownload(release) {
				_, _ = a.stage.Hash(ctx, release) // done again, and reported, when the tool has ended
			}
		}
		lines, installing := output.snapshot()
		return forecast.Activity{Work: lines + a.stage.Size(), Installing: installing, Downloading: a.stage.Downloading()}
	})
	defer stop()
	a.history.report.Attempts++
	a.failed = a.tool.run(ctx, a.seeded, output)
	if a.failed != nil && a.failed.cause == causeTimeout && a.failed.phase != otherPhase && ctx.Err() == nil {
		a.failed.cause = causeStalled
	}
}

// errorText leaves out warnings, whose causes the tool has survived. Output
// with no error in the tool's own form is taken whole.
func errorText(diagnostics []tf.Diagnostic, output string) string {
	if len(diagnostics) == 0 {
		return tf.Flatten(output)
	}
	texts := make([]string, len(diagnostics))
	for i, diagnostic := range diagnostics {
		texts[i] = diagnostic.Text()
	}
	return strings.Join(texts, "\n")
}

// A function is the tool of InitFunc.
type function struct {
	ws      Workspace
	program string
	call    func(context.Context, map[string]string) error
	timeout time.Duration
	history *history
}

func (f function) invocation() (tf.Invocation, error) {
	inv, err := tf.Parse(f.ws.Dir, f.ws.Args, f.ws.Env)
	if err == nil && inv.Subcommand == "" {
		// All of Args are options, of which -chdir alone goes before "init".
		inv, err = tf.Parse(inv.StartDir, slices.Concat(f.ws.Args, []string{"init"}, f.ws.Args), f.ws.Env)
	}
	if err == nil && inv.Subcommand != "init" {
		err = errors.New(`the Args of a Workspace are those of an init without the program name, such as {"init", "-upgrade"}`)
	}
	return inv, err
}

func (f function) executable() string {
	path, _ := exec.LookPath(f.program) // or else it is not known
	return path
}

func (function) stdout() io.Writer { return io.Discard }
func (function) abandon()          {}

func (f function) run(ctx context.Context, given seeded, seen *progress) *Error {
	if f.call == nil {
		err := errors.New("InitFunc needs a function that runs the tool, and got nil")
		return &Error{Err: err, detail: err.Error()}
	}
	if f.timeout != 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, f.timeout)
		defer cancel()
	}
	inv, _ := f.invocation() // the attempt has checked it
	f.history.once = inv.ReadsOnce()
	// The tool deletes its partial download when it is stopped.
	var wasDownloading atomic.Bool
	defer context.AfterFunc(ctx, func() { wasDownloading.Store(seen.downloading()) })()
	err := f.call(ctx, given.env)
	if err == nil {
		return nil
	}
	text := err.Error()
	var exit *exec.ExitError
	if errors.As(err, &exit) && len(exit.Stderr) > 0 {
		text += "\n" + string(exit.Stderr)
	}
	output := execx.NewCapture(outputLimit)
	_, _ = io.WriteString(output, text) // it takes every write
	if ctx.Err() != nil && !errors.Is(err, ctx.Err()) {
		err = errors.Join(ctx.Err(), err)
	}
	// The first error may share its line with the wrapper's own words.
	diagnostics := tf.Errors(strings.Replace(text, ": Error: ", ":\nError: ", 1))
	failed := newFailure(ctx, err, output.String(), errorText(diagnostics, text))
	if exit != nil {
		failed.detail = exit.Error() // any other text may hold output
	}
	for line := range strings.Lines(output.String()) {
		seen.readLine(line)
	}
	if failed.phase = seen.currentPhase(); wasDownloading.Load() || seen.downloading() {
		failed.phase = fetchingProviders
	}
	// The tool refuses to copy a module over its own copy, and the arguments are the caller's.
	f.history.once = f.history.once || inv.Value("from-module") != "" && !matches(moduleTransfer, failed.text)
	// What an inner layer has decided is neither lost nor tried again.
	if refusal := stateRefusal(nil); errors.As(err, &refusal) {
		failed.detail, _, _ = strings.Cut(refusal.Error(), "\n")
		failed.phase = otherPhase
		if !failed.stopped() {
			failed.cause = cause{}
		}
	} else if errors.As(err, new(stoppedRun)) && !errors.Is(err, execx.ErrMemoryLimit) {
		failed.stoppedBy(err)
	}
	return failed
}

// A stateRefusal is a *statelock.Error, from a function that runs the tool under a Guard. Its text
// holds no output of the tool, whatever wraps it.
type stateRefusal interface {
	error
	Facts() string
}

// A stoppedRun is the error of a run that execx has stopped, unlike a timeout in the function's own work.
type stoppedRun interface {
	error
	Result() execx.Result
}
