package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/procsafe/procsafe/cachedir"
	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/gitguard"
	"github.com/procsafe/procsafe/lockfile"
	"github.com/procsafe/procsafe/statelock"
)

type procsafeEngine struct {
	orders
	cache  *cachedir.Cache
	guard  *statelock.Guard
	logger *slog.Logger
}

// An outputError adds the tool's output to its text, as InitFunc asks.
type outputError struct {
	error
	output string
}

func (e outputError) Error() string { return e.error.Error() + "\n" + e.output }
func (e outputError) Unwrap() error { return e.error }

func newProcsafeEngine(o orders, logger *slog.Logger) (procsafeEngine, error) {
	cache, cacheErr := cachedir.Open(o.Dir.cache(), cachedir.Options{Logger: logger})
	guard, guardErr := openGuard(o, logger, statelock.Policy{ForceUnlock: statelock.Auto, AllowRacy: true})
	return procsafeEngine{o, cache, guard, logger}, errors.Join(cacheErr, guardErr)
}

func openGuard(o orders, logger *slog.Logger, policy statelock.Policy) (*statelock.Guard, error) {
	return statelock.Open(o.Dir.path("data", "journal"), statelock.Options{
		Policy: policy,
		// Without a watchdog, a killed runner leaves providers that never exit.
		Exec:   execx.Options{Grace: 10 * time.Second, Watchdog: true},
		Logger: logger,
	})
}

func (e procsafeEngine) run(ctx context.Context, j job) (err error) {
	repo, err := gitguard.Open(j.clone, gitguard.Options{Logger: e.logger})
	if err != nil {
		return err
	}
	if _, err := repo.Sync(ctx, gitguard.Source{URL: e.URL, Rev: j.revision}); err != nil {
		var gitErr *gitguard.Error
		if errors.As(err, &gitErr) {
			return outputError{err, gitErr.Stderr}
		}
		return err
	}

	// Inherited, so that a dead runner's terraform keeps its workspace.
	workspace, err := lockfile.Acquire(ctx, j.clone+"."+j.root, lockfile.Options{Inherit: true})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, workspace.Release()) }()

	return j.inWorkspace(func() error {
		ws := cachedir.Workspace{Dir: j.dir(), Args: []string{"init", "-input=false", "-no-color"}}
		if _, err := e.cache.InitFunc(ctx, ws, func(ctx context.Context, extraEnv map[string]string) error {
			return e.runTool(ctx, j, workspace.File(), extraEnv, ws.Args...)
		}); err != nil {
			return err
		}
		return e.plan(ctx, j, workspace.File())
	})
}

// plan also plays the person that it takes if a run was killed between getting the lock and showing that.
func (e procsafeEngine) plan(ctx context.Context, j job, workspace *os.File) error {
	args := []string{"plan", "-input=false", "-no-color"}
	err := e.runTool(ctx, j, workspace, nil, args...)
	var refusal *statelock.Error
	if !errors.As(err, &refusal) || !strings.Contains(refusal.Facts(), "was not seen to get the lock") {
		return err
	}
	e.logger.Info(releasedByName, "id", refusal.Lock.ID)
	e.guard, err = openGuard(e.orders, e.logger, statelock.Policy{ForceUnlock: statelock.Yes, LockIdentifier: refusal.Lock.ID, AllowRacy: true})
	if err != nil {
		return err
	}
	return e.runTool(ctx, j, workspace, nil, args...)
}

func (e procsafeEngine) runTool(ctx context.Context, j job, workspace *os.File, extraEnv map[string]string, args ...string) error {
	output := execx.NewCapture(4 << 10)
	_, err := e.guard.Run(ctx, j.root, func() *exec.Cmd {
		cmd := exec.Command(e.Dir.tool(), args...)
		cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = j.dir(), output, output, []*os.File{workspace}
		cmd.Env = append(cmd.Environ(), runIdentity()...)
		for name, value := range extraEnv {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
		return cmd
	})
	if err != nil {
		return outputError{fmt.Errorf("%s: %w", args[0], err), output.String()}
	}
	return nil
}

func (e procsafeEngine) prune(ctx context.Context, maxBytes int64) error {
	_, err := e.cache.Prune(ctx, cachedir.PruneOptions{MaxBytes: maxBytes})
	return err
}
