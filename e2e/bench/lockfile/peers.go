package main

import (
	"context"
	"os"
	"time"

	"github.com/gofrs/flock"
	"github.com/rogpeppe/go-internal/lockedfile"

	"github.com/procsafe/procsafe/lockfile"
)

// A peer is one way to take a lock. Those that block ignore the context.
type peer struct {
	name string
	lock func(ctx context.Context, path string, shared bool) (unlock func() error, err error)
}

// Indexes of peers.
const (
	ours = iota
	polling
	blocking
)

const pollInterval = 10 * time.Millisecond

var peers = []peer{
	ours:     {"lockfile", lockOurs},
	polling:  {"gofrs, 10 ms poll", lockPolling},
	blocking: {"gofrs, blocking", lockBlocking},
	{"lockedfile", lockLockedFile},
}

func lockOurs(ctx context.Context, path string, shared bool) (func() error, error) {
	lock, err := lockfile.Acquire(ctx, path, lockfile.Options{Shared: shared, Purpose: "benchmark"})
	if err != nil {
		return nil, err
	}
	return lock.Release, nil
}

func lockPolling(ctx context.Context, path string, shared bool) (func() error, error) {
	lock := flock.New(path)
	try := lock.TryLockContext
	if shared {
		try = lock.TryRLockContext
	}
	_, err := try(ctx, pollInterval)
	return lock.Unlock, err
}

func lockBlocking(_ context.Context, path string, shared bool) (func() error, error) {
	lock := flock.New(path)
	if shared {
		return lock.Unlock, lock.RLock()
	}
	return lock.Unlock, lock.Lock()
}

func lockLockedFile(_ context.Context, path string, shared bool) (func() error, error) {
	mode := os.O_RDWR
	if shared {
		mode = os.O_RDONLY
	}
	file, err := lockedfile.OpenFile(path, mode|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	return file.Close, nil
}
