package main

import (
	"context"
	"os"
	"time"

	"github.com/gofrs/flock"

	"github.com/procsafe/procsafe/e2e/internal/plainjob"
)

// plainEngine takes the locks that a careful runner would: one for each clone
// while git runs, and one for each workspace.
type plainEngine struct{ orders }

func (e plainEngine) run(ctx context.Context, j job) error {
	if err := os.MkdirAll(e.Dir.data(), 0o755); err != nil {
		return err
	}
	if err := withFlock(ctx, j.clone+".sync", func() error { return plainjob.Sync(ctx, e.URL, j.revision, j.clone) }); err != nil {
		return err
	}
	return withFlock(ctx, j.clone+"."+j.root, func() error {
		return j.inWorkspace(func() error { return plainjob.Plan(ctx, e.Dir.tool(), j.dir(), e.Dir.cache(), runIdentity()...) })
	})
}

func withFlock(ctx context.Context, path string, fn func() error) error {
	lock := flock.New(path)
	if _, err := lock.TryLockContext(ctx, 10*time.Millisecond); err != nil {
		return err
	}
	defer lock.Close()
	return fn()
}

// prune empties the cache: nothing tells it which packages are in use.
func (e plainEngine) prune(context.Context, int64) error { return os.RemoveAll(e.Dir.cache()) }
