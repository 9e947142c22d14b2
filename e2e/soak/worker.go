package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"time"
)

// workerCommand makes this program a runner. It reads commands from stdin, and
// logs JSON lines to stdout.
const workerCommand = "worker"

type command string

const (
	cancelJob command = "cancel"
	pruneNow  command = "prune"
)

// The messages that the checks count.
const (
	jobPlanned   = "job planned"
	jobFailed    = "job failed"
	finalPlanned = "final job planned"
	finalFailed  = "final job failed"
	pruneFailed  = "prune failed"
	betweenJobs  = "between jobs"

	lockReleased   = "released the state lock" // the library's
	releasedByName = "named a state lock to release"
)

// orders is a worker's configuration.
type orders struct {
	Design       design
	Dir          layout
	URL          string
	Revisions    []string
	Seed, Serial uint64
	Final        bool
}

type job struct {
	clone, root, revision string
	fresh, discard        bool // remove the workspace's files before, and after
}

func (j job) dir() string { return filepath.Join(j.clone, j.root) }

// inWorkspace runs plan between the job's removals. The caller has the
// workspace to itself.
func (j job) inWorkspace(plan func() error) error {
	remove := func(wanted bool) error {
		if !wanted {
			return nil
		}
		return errors.Join(os.RemoveAll(filepath.Join(j.dir(), ".terraform")), os.RemoveAll(filepath.Join(j.dir(), ".terraform.lock.hcl")))
	}
	if err := remove(j.fresh); err != nil {
		return err
	}
	return errors.Join(plan(), remove(j.discard))
}

// An engine is a design's way to do the work.
type engine interface {
	run(context.Context, job) error
	prune(ctx context.Context, maxBytes int64) error
}

type worker struct {
	orders
	engine
	logger *slog.Logger

	pruning sync.Mutex // keeps a prune out of the figures taken between jobs

	mu     sync.Mutex
	cancel context.CancelFunc // of the current job
}

func workerMain(encoded string) (exitCode int) {
	w := &worker{logger: slog.New(slog.NewJSONHandler(os.Stdout, nil)).With("pid", os.Getpid()), cancel: func() {}}
	err := json.Unmarshal([]byte(encoded), &w.orders)
	if w.engine = (plainEngine{w.orders}); err == nil && w.Design == withProcsafe {
		w.engine, err = newProcsafeEngine(w.orders, w.logger)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "worker:", err)
		return 1
	}

	ctx, stop := context.WithCancel(context.Background())
	go func() {
		defer stop()
		w.obey(ctx)
	}()
	if w.Final {
		w.doEveryJob(ctx)
	} else {
		w.doRandomJobs(ctx)
	}
	return 0
}

func (w *worker) obey(ctx context.Context) {
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		switch command(lines.Text()) {
		case cancelJob:
			w.mu.Lock()
			w.cancel()
			w.mu.Unlock()
		case pruneNow:
			w.pruneTo(ctx, 1)
		}
	}
}

func (w *worker) pruneTo(ctx context.Context, maxBytes int64) {
	w.pruning.Lock()
	defer w.pruning.Unlock()
	if err := w.prune(ctx, maxBytes); err != nil {
		w.logger.Error(pruneFailed, "error", err)
	}
}

func (w *worker) doRandomJobs(ctx context.Context) {
	random := rand.New(rand.NewPCG(w.Seed, w.Serial))
	for ctx.Err() == nil {
		j := job{
			clone:    w.Dir.clone(random.IntN(cloneCount)),
			root:     rootName(random.IntN(rootCount)),
			revision: w.Revisions[random.IntN(len(w.Revisions))],
			fresh:    random.IntN(3) == 0,
			discard:  random.IntN(2) == 0,
		}
		if !w.do(ctx, j, jobPlanned, jobFailed) {
			time.Sleep(200 * time.Millisecond) // as a queue would, or a broken clone makes it spin
		}
		w.logResources()
	}
}

func (w *worker) doEveryJob(ctx context.Context) {
	for clone := range cloneCount {
		for root := range rootCount {
			w.do(ctx, job{clone: w.Dir.clone(clone), root: rootName(root), revision: w.Revisions[0]}, finalPlanned, finalFailed)
		}
	}
}

func (w *worker) do(ctx context.Context, j job, planned, failed string) bool {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	w.mu.Lock()
	w.cancel = cancel
	w.mu.Unlock()

	if err := w.run(ctx, j); err != nil {
		var detail outputError
		errors.As(err, &detail)
		w.logger.Error(failed, "dir", j.dir(), "error", err, "output", detail.output)
		return false
	}
	w.logger.Info(planned, "dir", j.dir())
	return true
}

func (w *worker) logResources() {
	w.pruning.Lock()
	defer w.pruning.Unlock()
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	descriptors, _ := os.ReadDir("/proc/self/fd") // a count of 0 fails the check
	w.logger.Info(betweenJobs, "descriptors", len(descriptors), "goroutines", runtime.NumGoroutine(), "memory", memory.Sys)
}
