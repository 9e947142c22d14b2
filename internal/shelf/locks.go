package shelf

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/procsafe/procsafe/internal/alive"
	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/lockfile"
)

// A Key names a lock of a shelf. It has no dot.
type Key string

// NewKey returns the key of any texts, in the name space of kind.
func NewKey(kind string, parts ...string) Key { return Key(kind + "-" + Digest(parts...)) }

// Digest names a list of texts. 96 bits are beyond anyone who aims at a given one.
func Digest(parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return hex.EncodeToString(sum[:12])
}

// LockPath returns the file of a lock.
func (s Shelf) LockPath(key Key) string { return filepath.Join(s.Locks, string(key)) }

// Do runs fn under a lock.
func (s Shelf) Do(ctx context.Context, key Key, opts lockfile.Options, fn func(context.Context) error) error {
	return lockfile.Do(ctx, s.LockPath(key), opts, fn)
}

// IfFree runs fn under a lock, unless another has that. It never waits.
func (s Shelf) IfFree(ctx context.Context, key Key, fn func(*lockfile.Lock) error) error {
	lock, err := lockfile.Acquire(ctx, s.LockPath(key), lockfile.Options{NoWait: true, Purpose: "cleaning up"})
	if errors.Is(err, lockfile.ErrLocked) {
		return nil
	} else if err != nil {
		return err
	}
	defer func() { _ = lock.Release() }() // fn may have removed the file
	return fn(lock)
}

// Keys lists the locks that have a file or a side file, in order.
func (s Shelf) Keys() (keys []Key, err error) {
	names, err := disk.List(s.Locks)
	for _, name := range names {
		if key, _, _ := strings.Cut(name, "."); key != "" {
			keys = append(keys, Key(key))
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys), err
}

// IsHeld reports whether anyone has the lock at path. With an error it is true, so
// that nothing is deleted on a guess. A missing file is free: pruning removes those that are.
func IsHeld(path string) (bool, error) {
	answer, err := alive.Ask(path)
	if disk.IsAbsent(err) {
		return false, nil
	}
	return answer != alive.Gone, err
}
