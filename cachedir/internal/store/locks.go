package store

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/procsafe/procsafe/cachedir/internal/tree"
	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/lockfile"
)

// A Key names a lock, or a file that tells when a download ended. It has no dot.
type Key string

// pruneKey is held shared while links to stored packages are made, and
// exclusively while Prune looks for links and acts on what it saw.
const pruneKey Key = "prune"

// NewKey returns the key of any texts, in the name space of kind.
func NewKey(kind string, parts ...string) Key { return Key(kind + "-" + digest(parts...)) }

// Lock takes a lock of the cache.
func (s *Store) Lock(ctx context.Context, key Key, opts lockfile.Options) (*lockfile.Lock, error) {
	return lockfile.Acquire(ctx, s.path(locksDir, string(key)), opts)
}

// Do runs fn under a lock of the cache.
func (s *Store) Do(ctx context.Context, key Key, opts lockfile.Options, fn func(context.Context) error) error {
	return lockfile.Do(ctx, s.path(locksDir, string(key)), opts, fn)
}

// WithoutPrune runs fn, which must not take long, while no package can be
// pruned.
func (s *Store) WithoutPrune(ctx context.Context, fn func(context.Context) error) error {
	return s.Do(ctx, pruneKey, lockfile.Options{Shared: true, Purpose: "linking providers"}, fn)
}

// ifIdle runs fn under the lock if nobody holds it, and reports whether it did.
func (s *Store) ifIdle(ctx context.Context, key Key, fn func(*lockfile.Lock) error) (bool, error) {
	lock, err := s.Lock(ctx, key, lockfile.Options{NoWait: true, Purpose: "cleaning up"})
	if errors.Is(err, lockfile.ErrLocked) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	defer func() { _ = lock.Release() }() // fn may have removed the file
	return true, fn(lock)
}

// Touch sets the time of the key's file to now. If it fails, someone waits longer.
func (s *Store) Touch(key Key) {
	path := s.path(locksDir, string(key))
	if disk.ReplaceUnflushed(path, nil, fileMode) == nil {
		touch(path)
	}
}

// Touched returns the time that [Store.Touch] last set, or else the zero time.
func (s *Store) Touched(key Key) time.Time { return tree.Modified(s.path(locksDir, string(key))) }

// touch dates a file by the volume's clock. The time only orders and ages things.
func touch(path string) {
	// On a local disk the owner sets it, since the kernel's clock for files is coarse.
	if disk.IsRemote(path) || os.Chtimes(path, time.Time{}, time.Now()) != nil {
		_ = disk.Touch(path)
	}
}

// lockKeys leaves out the side files.
func (s *Store) lockKeys() (keys []Key, err error) {
	names, err := disk.List(s.path(locksDir))
	for _, name := range names {
		if key, _, _ := strings.Cut(name, "."); key != "" {
			keys = append(keys, Key(key))
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys), err
}

// dropIdleLocks removes the files of the free locks that are older than before.
// What it cannot remove, the next Prune does.
func (s *Store) dropIdleLocks(ctx context.Context, before time.Time) {
	keys, _ := s.lockKeys()
	for _, key := range keys {
		if key != pruneKey && tree.Modified(s.path(locksDir, string(key))).Before(before) {
			_, _ = s.ifIdle(ctx, key, (*lockfile.Lock).Remove)
		}
	}
}

// HeldLocks returns the status of each lock of these kinds that is held.
func (s *Store) HeldLocks(kinds ...string) (held []lockfile.Status, err error) {
	keys, err := s.lockKeys()
	for _, key := range keys {
		if kind, _, _ := strings.Cut(string(key), "-"); !slices.Contains(kinds, kind) {
			continue
		}
		status, inspectErr := lockfile.Inspect(s.path(locksDir, string(key)))
		if err = errors.Join(err, inspectErr); status.Held {
			held = append(held, status)
		}
	}
	return held, err
}
