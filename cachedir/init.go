package cachedir

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os/exec"
	"slices"
	"time"

	"github.com/procsafe/procsafe/internal/spans"

	"github.com/procsafe/procsafe/execx"

	"github.com/procsafe/procsafe/internal/cmdutil"
	"github.com/procsafe/procsafe/internal/tf"
)

// A Workspace describes the init that the run of [Cache.InitFunc] starts.
type Workspace struct {
	// Dir is where the tool starts, before any -chdir. "" is the current
	// directory.
	Dir string

	// Args omits the program name; empty means a plain "init". Env is the
	// tool's whole environment without extraEnv; nil means this process's.
	Args, Env []string
}

// A Report says what an init took. It is filled in after a failure too.
type Report struct {
	// Attempts counts the runs of the tool.
	Attempts int

	// Reused lists the providers that the workspace got from the cache, and
	// Downloaded those that this call installed from their source. Each is
	// "address version", and both are sorted.
	Reused, Downloaded []string

	// Waited is the time spent waiting for other inits, without back-off.
	Waited time.Duration

	// ReusedModules lists the git modules whose history came from the cache, and
	// DownloadedModules those whose history this call fetched. Each is a host and
	// a path, and both are sorted. They need [Options.Modules], and leave out what
	// the workspace had already.
	ReusedModules, DownloadedModules []string

	// Offline means that the registry stayed down through the retries, and one
	// more run of the tool succeeded with stored providers alone. That is tried only
	// if the lock file pins every provider, and never for -upgrade. Down means out of
	// reach, or answering 429 or 5xx.
	Offline bool

	// Skipped means that [Options.SkipUnchanged] has spared the run of the tool.
	// The other fields, but for Waited, are then zero.
	Skipped bool
}

// Init runs a terraform or tofu init on the cache. newCmd returns a fresh Cmd
// for each attempt, which runs the tool itself: for a shell or another
// wrapper, use [Cache.InitFunc]. Its writers get the output of every attempt,
// but with -json they get the records of one: each step once, and the last ending.
//
// Init sets TF_PLUGIN_CACHE_DIR and TMPDIR for the tool. Afterwards the
// workspace's providers are hard links or copies, so plans and applies need no
// variable, no lock and no cache. Inits of one directory take turns.
//
// When it returns nil, what it has installed is whole and on the disk, whatever
// a stopped init left. A module that a stopped init was writing is installed again,
// and any other is left as the plain tool leaves it.
//
// Transient failures are retried as [Options.Retry] says, with no lock held in
// between. Only a success that the cache has to undo, as when it was emptied
// meanwhile, is repeated without asking Retry. An init that has read a pipe
// or the answer to a prompt is never repeated. If the tool failed or was
// stopped, the error is an [*Error].
//
// It heeds -chdir, -upgrade, -lockfile, -plugin-dir, TF_DATA_DIR and TF_CLI_ARGS. A plugin cache of
// the caller's own is filled and used, and nothing in it is overwritten. A retry of -from-module
// goes on with the copy that is there. The early kill of a stalled download needs ctx itself: the
// context of exec.CommandContext gets the whole grace.
func (c *Cache) Init(ctx context.Context, newCmd func() *exec.Cmd) (Report, error) {
	report, _, err := c.InitWithResult(ctx, newCmd)
	return report, err
}

// InitWithResult is [Cache.Init] that also says how the last start of the tool ended. If there was
// none, the ExitCode is -1, or 0 if the init was skipped.
func (c *Cache) InitWithResult(ctx context.Context, newCmd func() *exec.Cmd) (report Report, result execx.Result, err error) {
	if newCmd == nil {
		return Report{}, execx.Result{ExitCode: -1}, errors.New("cachedir: Init needs a function that returns the command, and got nil")
	}
	result = execx.Result{ExitCode: -1}
	report, err = c.init(ctx, func(h *history) tool {
		return &command{cmd: newCmd(), opts: c.opts.Exec, history: h, result: &result}
	})
	if report.Skipped {
		result = execx.Result{}
	}
	return report, result, err
}

// InitFunc is [Cache.Init] for an init that run starts, as through
// terraform-exec. run is called once per attempt. It must add extraEnv to the
// tool's environment for that call and no later one, return only once the tool
// has ended, and put the tool's error output into the text of its error.
//
// If this process is killed, the workspace's next init waits for the tool if Linux's
// /proc shows it, or if package execx started it with run's context.
//
// Run no plan with extraEnv: its directories are gone afterwards, and terraform-exec's SetEnv
// persists. ws must describe the init that really runs, so give Terragrunt, which runs it
// elsewhere, the procsafe command instead. The tool's false warning of "Incomplete lock file
// information" stays in the output, until the lock file is committed. -from-module is not retried
// once its copy is made. An offline init passes -plugin-dir in TF_CLI_ARGS_init, which
// terraform-exec does not allow.
func (c *Cache) InitFunc(ctx context.Context, ws Workspace, run func(ctx context.Context, extraEnv map[string]string) error) (Report, error) {
	return c.init(ctx, func(h *history) tool {
		return function{ws: ws, program: c.opts.Tool, call: run, timeout: c.opts.Exec.Timeout, history: h}
	})
}

// A history is what the attempts of one call have done so far.
type history struct {
	report   Report
	repaired []cause
	offline  bool   // the next attempt is
	toolName string // as the lock file's header has it, once that has mattered
	copied   bool   // the module of -from-module is in place
	once     bool   // the tool has run, and cannot be started the same way again
	stdout   transcript
}

// cautious reports that the next attempt must not rest on a guess that only a
// further run could correct.
func (h *history) cautious(inv tf.Invocation) bool {
	return inv.ReadsOnce() || slices.Contains(h.repaired, causeSurprise) || slices.Contains(h.repaired, causeUnconfirmed)
}

// init makes attempts until one succeeds or the retries are spent.
func (c *Cache) init(ctx context.Context, newTool func(*history) tool) (report Report, err error) {
	ctx, span := spans.Start(ctx, "init")
	defer func() { report.end(span, err) }()
	ctx, cancel := cmdutil.UntilClosed(ctx, c.opts.Exec.Kill)
	defer cancel()
	var history history
	logRetry := func(failure *Error) {
		cause := cmp.Or(failure.cause.name, "Retry.If asked for it")
		c.log.InfoContext(ctx, "retrying", "cause", cause, "attempt", history.report.Attempts+1)
	}
	attempt := func(ctx context.Context) error {
		history.stdout.sendTo(nil)
		err := c.attempt(ctx, newTool(&history), &history)
		if failure := new(Error); errors.As(err, &failure) {
			failure.final = history.once
		}
		return err
	}
	retry := c.opts.Retry
	retry.If = func(err error) bool {
		var failure *Error
		if !errors.As(err, &failure) || failure.final || !c.wantsRetry(failure) {
			return false
		}
		logRetry(failure)
		return true
	}
	err = retry.Do(ctx, func(ctx context.Context) error {
		for {
			err := attempt(ctx)
			var failure *Error
			if !errors.As(err, &failure) || !history.firstRepair(failure) {
				return err
			}
			// Only a success that the cache had to undo is repeated without asking Retry.
			if !failure.undone || failure.final || ctx.Err() != nil {
				return err
			}
			logRetry(failure)
		}
	})
	if failure := new(Error); errors.As(err, &failure) && c.mayGoOffline(failure) && ctx.Err() == nil {
		history.offline = true
		if offlineErr := attempt(ctx); offlineErr == nil {
			c.log.WarnContext(ctx, "the registry is down, and init has used stored providers", "cause", failure.cause.name)
			history.report.Offline, err = true, nil
		} else if ctx.Err() != nil {
			err = errors.Join(offlineErr, err)
		}
	}
	if outputErr := history.stdout.finish(ctx); err == nil && outputErr != nil {
		err = annotate(fmt.Errorf("writing the init's output: %w", outputErr))
	}
	slices.Sort(history.report.Reused)
	slices.Sort(history.report.Downloaded)
	return history.report, err
}

func (c *Cache) wantsRetry(failure *Error) bool {
	if c.opts.Retry.If != nil {
		return c.opts.Retry.If(failure)
	}
	return failure.Transient()
}

// firstRepair reports a failure whose cause has just been repaired. One that
// comes back after its repair is made permanent.
func (h *history) firstRepair(failure *Error) bool {
	if failure.cause.verdict != repairable {
		return false
	}
	if slices.Contains(h.repaired, failure.cause) {
		failure.cause.verdict = permanent
		return false
	}
	h.repaired = append(h.repaired, failure.cause)
	return true
}

// note adds an attempt's providers to the report.
func (h *history) note(ctx context.Context, log *slog.Logger, k kept) {
	for _, release := range k.downloaded {
		if !slices.Contains(h.report.Downloaded, release.String()) {
			h.report.Downloaded = append(h.report.Downloaded, release.String())
			log.InfoContext(ctx, "downloaded provider", "provider", release.String())
		}
	}
	h.report.Reused = nil
	for _, release := range k.linked {
		if !slices.Contains(h.report.Downloaded, release.String()) {
			h.report.Reused = append(h.report.Reused, release.String())
			log.InfoContext(ctx, "reused provider", "provider", release.String())
		}
	}
}

func (r Report) end(span spans.Span, err error) {
	span.End(err, slog.Int("attempts", r.Attempts), slog.Bool("skipped", r.Skipped), slog.Bool("offline", r.Offline),
		slog.Int("providers_reused", len(r.Reused)), slog.Int("providers_downloaded", len(r.Downloaded)),
		slog.Int("modules_reused", len(r.ReusedModules)), slog.Int("modules_downloaded", len(r.DownloadedModules)))
}
