package cachedir

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"sync"
	"time"

	"github.com/procsafe/procsafe/cachedir/internal/forecast"
	"github.com/procsafe/procsafe/cachedir/internal/store"
	"github.com/procsafe/procsafe/cachedir/internal/workspace"
	"github.com/procsafe/procsafe/internal/alive"
	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/internal/gitmirror"
	"github.com/procsafe/procsafe/internal/moduledir"
	"github.com/procsafe/procsafe/internal/shelf"
	"github.com/procsafe/procsafe/internal/tf"
	"github.com/procsafe/procsafe/lockfile"
)

// An attempt is one run of the tool, with all that comes before and after it.
type attempt struct {
	cache    *Cache
	packages store.Packages
	log      *slog.Logger
	history  *history
	tool     tool
	inv      tf.Invocation
	dir      string // the root module, with no link in its path
	cacheID  string

	// Each of these is set by one of the steps, for those that follow.
	inputs *workspace.Repeat // nil unless this init can be recorded
	stage  *store.Stage
	claims *forecast.Claims
	plan   plan
	seeded seeded
	clones []gitmirror.Result
	failed *Error                   // nil if the init has succeeded
	lock   workspace.LockFile       // as the tool has left it
	links  map[store.Release]string // likewise
}

// attempt runs the tool once. An [*Error] means that the tool failed or that its
// success could not be kept; any other error is the cache's own.
func (c *Cache) attempt(ctx context.Context, tool tool, history *history) (err error) {
	defer tool.abandon()
	a := &attempt{cache: c, packages: c.store.Packages, log: c.log, history: history, tool: tool}
	if a.inv, err = tool.invocation(); err != nil {
		return annotate(err)
	}
	if a.dir, err = filepath.EvalSymlinks(a.inv.Dir); err != nil {
		return annotate(fmt.Errorf("the workspace cannot be used: %w", err))
	}
	if a.cacheID, err = c.store.Attach(ctx); err != nil {
		return annotate(err)
	}
	err = a.inTurn(ctx, a.steps)
	a.blameMirrors(ctx, err)
	if ctx.Err() == nil && !history.report.Skipped && !c.store.Is(a.cacheID) {
		// Even after a success, the workspace may link to packages that are gone.
		if a.failed == nil {
			a.failed = &Error{Err: errors.Join(lockfile.ErrReplaced, err), undone: true}
		}
		a.failed.cause = causeReplaced
	}
	if a.failed == nil {
		return annotate(err)
	}
	if err != nil {
		c.log.WarnContext(ctx, "could not clean up after a failed init", "error", err)
	}
	a.failed.attempts = history.report.Attempts
	return a.failed
}

// turn names the lock under which the inits of the workspace come one after the other.
func (a *attempt) turn() shelf.Key { return shelf.NewKey("init", store.Hostname(), a.dir) }

// inTurn calls steps when no other init of the workspace is under way.
func (a *attempt) inTurn(ctx context.Context, steps func(context.Context) error) error {
	opts, waited := a.waitOptions(ctx, "waiting for another init of the workspace", slog.String("path", a.dir))
	defer waited()
	opts.Purpose = initPurpose + a.dir
	locks, callersHolds := a.cache.store.Shelf, alive.From(ctx)
	begin := func(ctx context.Context) error {
		waited()
		// The tool does not inherit the turn, which thus ends with its runner. So the next init can tell
		// a wait for a live one from a wait for orphans, and waits for no orphaned fetch into a mirror.
		return steps(alive.WithOnly(ctx, callersHolds))
	}
	return locks.Do(ctx, a.turn(), opts, func(ctx context.Context) error {
		if !disk.IsRemote(a.dir) {
			return begin(ctx)
		}
		waited()
		// On a network volume the path is one workspace on all hosts.
		return locks.Do(ctx, shelf.NewKey("shared", a.dir), opts, begin)
	})
}

// outlastOrphans waits for what a killed runner's init has left running, and returns
// the Hold by which the next init can wait for this tool.
func (a *attempt) outlastOrphans(ctx context.Context) (*alive.Hold, error) {
	if !alive.Supported {
		return nil, nil
	}
	opts, waited := a.waitOptions(ctx, "waiting for the tool of a killed init to end", slog.String("path", a.dir))
	defer waited()
	opts.Inherit, opts.Purpose = true, "the tool of "+initPurpose+a.dir
	lock, err := lockfile.Acquire(ctx, a.cache.store.Shelf.LockPath(shelf.NewKey("tool", store.Hostname(), a.dir)), opts)
	if err != nil {
		return nil, err
	}
	return alive.New(lock), nil
}

// lockModules also waits for those whom the cache's locks do not show: a get, an init on
// another cache or on none, and the orphans of a tool that inherited nothing.
func (a *attempt) lockModules(ctx context.Context) (*moduledir.Install, error) {
	const message = "waiting for an earlier init or get of the workspace to end"
	opts, waited := a.waitOptions(ctx, message, slog.String("path", a.inv.Dir))
	defer waited()
	return moduledir.Lock(ctx, a.inv, sync.OnceFunc(func() { opts.OnWait(lockfile.Holder{}) }))
}

// waitOptions logs a wait for a lock. done adds it to the report.
func (a *attempt) waitOptions(ctx context.Context, message string, subject slog.Attr) (opts lockfile.Options, done func()) {
	var since time.Time
	opts.OnWait = func(holder lockfile.Holder) {
		since = time.Now()
		a.log.InfoContext(ctx, message, subject, "holder", holder.String())
	}
	return opts, func() {
		if !since.IsZero() {
			a.history.report.Waited += time.Since(since)
			since = time.Time{}
		}
	}
}
