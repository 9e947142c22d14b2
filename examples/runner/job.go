package main

import (
	"context"
	"fmt"
	"log/slog"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"

	"github.com/procsafe/procsafe/cachedir"
	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/gitguard"
	"github.com/procsafe/procsafe/lockfile"
	"github.com/procsafe/procsafe/statelock"
)

// runJob returns an error only if it got to no root at all.
func runJob(ctx context.Context, cfg config, kill <-chan struct{}, logger *slog.Logger) ([]outcome, error) {
	p, err := newPlanner(cfg, kill, logger)
	if err != nil {
		return nil, err
	}

	// A second runner on the same data directory would move the checkout under
	// this one's plans. The tools inherit the lock, since they outlive a killed runner.
	turn, err := lockfile.Acquire(ctx, filepath.Join(cfg.data, "runner.lock"), lockfile.Options{
		Purpose: "plan " + cfg.rev,
		Inherit: runtime.GOOS != "windows",
		OnWait: func(holder lockfile.Holder) {
			logger.Info("waiting for the data directory", "pid", holder.PID, "host", holder.Host, "purpose", holder.Purpose)
		},
	})
	if err != nil {
		return nil, fmt.Errorf("cannot use -data: %w", err)
	}
	defer turn.Release() //nolint:errcheck // the process ends next, which releases too
	if file := turn.File(); file != nil {
		p.inherited = append(p.inherited, file)
	}

	repo, err := gitguard.Open(p.checkout, gitguard.Options{
		Exec:   execx.Options{Timeout: cfg.timeout, Kill: kill},
		Logger: logger,
	})
	if err != nil {
		return nil, err
	}
	commit, err := repo.Sync(ctx, gitguard.Source{URL: cfg.repo, Rev: cfg.rev, Submodules: true, Force: true})
	if err != nil {
		return nil, fmt.Errorf("cannot sync -repo: %w", err)
	}
	logger.Info("synced", "rev", cfg.rev, "commit", commit)

	roots, err := chooseRoots(p.checkout, cfg.roots)
	if err != nil {
		return nil, err
	}
	outcomes, slots := make([]outcome, len(roots)), make(chan struct{}, cfg.parallel)
	var running sync.WaitGroup
	for i, root := range roots {
		slots <- struct{}{}
		running.Go(func() {
			defer func() { <-slots }()
			outcomes[i] = p.run(withRoot(ctx, root), root)
		})
	}
	running.Wait()
	return outcomes, nil
}

func newPlanner(cfg config, kill <-chan struct{}, logger *slog.Logger) (*planner, error) {
	tool, err := exec.LookPath(cfg.tool)
	if err != nil {
		return nil, fmt.Errorf("cannot run %s: install it, or name another with -tool: %w", cfg.tool, err)
	}
	p := &planner{logger: logger, checkout: filepath.Join(cfg.data, "checkout")}
	if p.tool, err = filepath.Abs(tool); err != nil { // it runs in other directories
		return nil, err
	}

	// The watchdog lets a plan release its state lock even if the runner is killed.
	stop := execx.Options{Timeout: cfg.timeout, Kill: kill, Watchdog: runtime.GOOS != "windows"}
	p.guard, err = statelock.Open(cfg.journal, statelock.Options{Policy: cfg.policy, Exec: stop, Logger: logger})
	if err != nil {
		return nil, fmt.Errorf("cannot use -data or -journal: %w", err)
	}
	p.cache, err = cachedir.Open(cfg.cache, cachedir.Options{Retry: execx.Retry{Attempts: 6}, Logger: logger})
	if err != nil {
		return nil, fmt.Errorf("cannot use -data or -cache: %w", err)
	}
	return p, nil
}
