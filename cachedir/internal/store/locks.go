package store

import (
	"context"
	"os"
	"strings"
	"time"

	"github.com/procsafe/procsafe/cachedir/internal/tree"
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
func (s *Store) ifIdle(ctx context.Context, key Key, fn func()) bool {
	lock, err := s.Lock(ctx, key, lockfile.Options{NoWait: true, Purpose: "cleaning up"})
	if err != nil {
		return false
	}
	fn()
	_ = lock.Release() // fn may have removed the file
	return true
}

// Touch sets the time of the key's file to now. If it fails, someone waits longer.
func (s *Store) Touch(key Key) {
	path := s.path(locksDir, string(key))
	if os.WriteFile(path, nil, 0o666) == nil {
		touch(path)
	}
}

// Touched returns the time that [Store.Touch] last set, or else the zero time.
func (s *Store) Touched(key Key) time.Time { return tree.Modified(s.path(locksDir, string(key))) }

// touch sets the time itself, since the kernel's clock for files is coarse.
func touch(path string) {
	_ = os.Chtimes(path, time.Time{}, time.Now()) // the time only orders and ages things
}

// dropIdleLocks removes each file while it holds it. Whoever has opened it by
// then finds it replaced, and starts again with the new one.
func (s *Store) dropIdleLocks(ctx context.Context) {
	files := map[string][]string{}
	for _, name := range tree.Names(s.path(locksDir)) {
		if key, _, isSide := strings.Cut(name, "."); isSide {
			files[key] = append(files[key], name)
		} else {
			files[key] = nil
		}
	}
	for key, sides := range files {
		path := s.path(locksDir, key)
		if time.Since(tree.Modified(path)) < lockLifetime {
			continue
		}
		s.ifIdle(ctx, Key(key), func() {
			for _, side := range sides {
				_ = os.Remove(s.path(locksDir, side)) // the next Prune tries again
			}
			_ = os.Remove(path)
		})
	}
}
