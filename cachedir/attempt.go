package cachedir

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"github.com/procsafe/procsafe/cachedir/internal/settings"
	"github.com/procsafe/procsafe/cachedir/internal/store"
	"github.com/procsafe/procsafe/cachedir/internal/tree"
	"github.com/procsafe/procsafe/internal/tfcli"
	"github.com/procsafe/procsafe/lockfile"
)

// An attempt is one run of the tool, with what comes before and after it.
type attempt struct {
	*job
	tool     tool
	inv      tfcli.Invocation
	arrived  time.Time
	ws       *workspace
	settings settings.Settings
	forecast forecast
	work     string // holds the stage and the tool's TMPDIR
	seeds    []seed
	claims   *claims
	hashed   map[store.Slot]download
}

func (j *job) attempt(ctx context.Context) error {
	a := &attempt{job: j, tool: j.newTool(), hashed: map[store.Slot]download{}}
	defer a.tool.abandon()
	var err error
	if a.inv, err = a.tool.invocation(); err != nil {
		return annotate(err)
	}
	dir, err := filepath.EvalSymlinks(a.inv.Dir)
	if err != nil {
		return annotate(fmt.Errorf("the workspace cannot be used: %w", err))
	}
	cacheID, err := j.store.Attach(ctx)
	if err != nil {
		return annotate(err)
	}
	var failed *failure
	owner := store.NewKey("init", store.Hostname(), dir)
	opts, waited := j.waitOptions(ctx, "waiting for another init of the workspace", slog.String("path", dir))
	opts.Purpose = "init in " + dir
	err = j.store.Do(ctx, owner, opts, func(ctx context.Context) (err error) {
		waited()
		failed, err = a.runInStage(ctx, owner)
		return err
	})
	waited()
	return a.outcome(ctx, cacheID, failed, err)
}

// outcome joins the tool's failure and the cache's own.
func (a *attempt) outcome(ctx context.Context, cacheID string, failed *failure, err error) error {
	if ctx.Err() == nil && !a.store.Is(cacheID) {
		// Even after a success, the workspace links to packages that are gone.
		if failed == nil {
			failed = &failure{Error: &Error{Err: errors.Join(lockfile.ErrReplaced, err), undone: true}}
		}
		failed.cause = causeReplaced
	}
	if failed == nil {
		return annotate(err)
	}
	if err != nil {
		a.log.WarnContext(ctx, "could not clean up after a failed init", "error", err)
	}
	failed.attempts = a.report.Attempts
	return failed.Error
}

// waitOptions logs a wait for a lock. done adds it to the report.
func (j *job) waitOptions(ctx context.Context, message string, subject slog.Attr) (opts lockfile.Options, done func()) {
	var since time.Time
	opts.OnWait = func(holder lockfile.Holder) {
		since = time.Now()
		j.log.InfoContext(ctx, message, subject, "holder", holder.String())
	}
	return opts, func() {
		if !since.IsZero() {
			j.report.Waited += time.Since(since)
			since = time.Time{}
		}
	}
}

func (a *attempt) stage() string   { return filepath.Join(a.work, store.StageDir) }
func (a *attempt) tempDir() string { return filepath.Join(a.work, "tmp") }

// runInStage needs the lock of owner, which keeps the stage from being swept.
func (a *attempt) runInStage(ctx context.Context, owner store.Key) (failed *failure, err error) {
	a.arrived = time.Now()
	if a.work, err = a.store.NewWork(ctx, owner); err != nil {
		return nil, err
	}
	defer func() { _ = tree.Remove(a.work) }() // a later sweep tries again
	if err := errors.Join(os.Mkdir(a.stage(), 0o777), os.Mkdir(a.tempDir(), 0o777)); err != nil {
		return nil, err
	}
	a.readWorkspace()
	a.claims = &claims{store: a.store}
	defer a.claims.releaseAll()
	if err := a.claimAndSeed(ctx); err != nil {
		return nil, err
	}

	// If run panics, the workspace is put right all the same.
	failed = &failure{Error: &Error{cause: causeCanceled}}
	defer func() {
		failed, err = a.finish(ctx, failed)
		a.claims.settle(failed == nil && err == nil)
	}()
	watcher := a.watch(ctx)
	defer watcher.stop()
	a.report.Attempts++
	return a.tool.run(ctx, a.environment(), watcher.output), nil
}

// readWorkspace is called again after any wait, in case its files have changed.
func (a *attempt) readWorkspace() {
	a.ws = openWorkspace(a.inv)
	a.settings = settings.Read(a.inv)
	a.forecast = a.predict()
}

// environment overrides whatever the tool would inherit. The variable for the
// cache also wins over plugin_cache_dir in a CLI config.
func (a *attempt) environment() map[string]string {
	const mayBreak = "TF_PLUGIN_CACHE_MAY_BREAK_DEPENDENCY_LOCK_FILE"
	env := map[string]string{"TF_PLUGIN_CACHE_DIR": a.stage(), "TMPDIR": a.tempDir(), mayBreak: ""}
	if runtime.GOOS == "windows" {
		env["TMP"], env["TEMP"] = a.tempDir(), a.tempDir()
	}
	for _, seed := range a.seeds {
		if seed.unlocked() {
			env[mayBreak] = "true"
		}
	}
	return env
}
