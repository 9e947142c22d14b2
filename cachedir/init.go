package cachedir

import (
	"context"
	"errors"
	"os/exec"
	"slices"
	"time"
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
}

// Init runs a terraform or tofu init on the cache. newCmd returns a fresh Cmd
// for each attempt, which runs the tool itself: for a shell or another
// wrapper, use [Cache.InitFunc]. Its writers get the output of every attempt.
//
// Init sets TF_PLUGIN_CACHE_DIR and TMPDIR for the tool. Afterwards the
// workspace's providers are links into the cache, so plans and applies need no
// variable and no lock. Inits of one directory take turns.
//
// When others wait for several providers that the lock file pins, Init first
// runs the tool's own binary once for each, side by side, in the cache. It does
// not do so with a script or a shim.
//
// Transient failures are retried as [Options.Retry] says, with no lock held in
// between. Only a success that the cache has to undo, as when it was emptied
// meanwhile, is repeated without asking Retry. If the tool failed or was
// stopped, the error is an [*Error].
func (c *Cache) Init(ctx context.Context, newCmd func() *exec.Cmd) (Report, error) {
	return c.init(ctx, func() tool { return &command{cmd: newCmd(), opts: c.opts.Exec} })
}

// InitFunc is [Cache.Init] for an init that run starts, as through
// terraform-exec. run is called once per attempt. It must add extraEnv to the
// tool's environment for that call and no later one, return only once the tool
// has ended, and put the tool's error output into the text of its error.
func (c *Cache) InitFunc(ctx context.Context, ws Workspace, run func(ctx context.Context, extraEnv map[string]string) error) (Report, error) {
	return c.init(ctx, func() tool { return function{ws: ws, call: run, timeout: c.opts.Exec.Timeout} })
}

// A job is one call of Init or InitFunc, across its attempts.
type job struct {
	*Cache
	newTool  func() tool
	report   Report
	toolName *string // as the lock file's header has it, once a run has shown it
	repaired []cause

	prefetched bool
	isHelper   bool // of a prefetch, whose init holds the claims
}

func (c *Cache) init(ctx context.Context, newTool func() tool) (Report, error) {
	ctx, cancel := untilClosed(ctx, c.opts.Exec.Kill)
	defer cancel()
	j := &job{Cache: c, newTool: newTool}
	retry := c.opts.Retry
	retry.If = func(err error) bool {
		var failure *Error
		if !errors.As(err, &failure) || !j.wantsRetry(failure) {
			return false
		}
		j.logRetry(ctx, failure)
		return true
	}
	err := retry.Do(ctx, j.attemptUntilItCounts)
	slices.Sort(j.report.Reused)
	slices.Sort(j.report.Downloaded)
	return j.report, err
}

func (j *job) wantsRetry(failure *Error) bool {
	if j.opts.Retry.If != nil {
		return j.opts.Retry.If(failure)
	}
	return failure.Transient()
}

func (j *job) logRetry(ctx context.Context, failure *Error) {
	name := failure.cause.name
	if name == "" {
		name = "Retry.If asked for it"
	}
	j.log.InfoContext(ctx, "retrying", "cause", name, "attempt", j.report.Attempts+1)
}

// attemptUntilItCounts repeats a success that the cache has undone.
func (j *job) attemptUntilItCounts(ctx context.Context) error {
	for {
		err := j.attempt(ctx)
		var failure *Error
		if !errors.As(err, &failure) || failure.cause.verdict != repairable {
			return err
		}
		if slices.Contains(j.repaired, failure.cause) {
			failure.cause.verdict = permanent // the repair has not helped
			return err
		}
		j.repaired = append(j.repaired, failure.cause)
		if !failure.undone || ctx.Err() != nil {
			return err
		}
		j.logRetry(ctx, failure)
	}
}

// untilClosed returns a context that also ends when kill is closed.
func untilClosed(parent context.Context, kill <-chan struct{}) (context.Context, context.CancelFunc) {
	if kill == nil {
		return parent, func() {}
	}
	ctx, cancel := context.WithCancel(parent)
	select {
	case <-kill:
		cancel()
	default:
		go func() {
			select {
			case <-kill:
				cancel()
			case <-ctx.Done():
			}
		}()
	}
	return ctx, cancel
}
