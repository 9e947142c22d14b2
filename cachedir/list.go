package cachedir

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/procsafe/procsafe/lockfile"
)

// A Kind says what an [Item] is.
type Kind string

// The kinds of items.
const (
	KindProvider Kind = "provider" // a package, named "address version"
	KindModule   Kind = "module"   // a git module's history, named by host and path
	KindEntry    Kind = "entry"    // a directory of [Cache.Ensure], named by its key
)

// An Item is something that the cache stores.
type Item struct {
	Kind    Kind
	Name    string // as in [PruneReport.Removed]
	Bytes   int64
	LastUse time.Time

	// InUse means that Prune would keep it, whatever its limits.
	InUse bool
}

// List returns what is stored, by kind and name. It changes nothing and waits for
// nobody. With an error, it still returns what it could read.
func (c *Cache) List(ctx context.Context) ([]Item, error) {
	if _, err := c.store.Attach(ctx); err != nil {
		return nil, annotate(err)
	}
	stored, err := c.store.List()
	var items []Item
	for _, item := range stored {
		items = append(items, Item{Kind(item.Kind), item.Name, item.Size, item.LastUse, item.InUse})
	}
	slices.SortStableFunc(items, func(a, b Item) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name))
	})
	return items, annotate(errors.Join(err, ctx.Err()))
}

// A RunningInit is a call of [Cache.Init] or [Cache.InitFunc], in any process.
type RunningInit struct {
	Dir   string // its root module
	Host  string
	PID   int // of the runner
	Since time.Time

	// Behind is the root module of the init that it waits for, or "".
	Behind string
}

// initPurpose and a directory are the purpose of an init's locks.
const initPurpose = "init in "

// Running returns the inits that are under way or waiting, the oldest first. It
// is for people to read, changes nothing and waits for nobody.
func (c *Cache) Running(ctx context.Context) ([]RunningInit, error) {
	if _, err := c.store.Attach(ctx); err != nil {
		return nil, annotate(err)
	}
	dirOf := func(h lockfile.Holder) string { return strings.TrimPrefix(h.Purpose, initPurpose) }
	downloads, downloadsErr := c.heldLocksOf("provider", "release", "module")
	behind := map[string]string{}
	for _, status := range downloads {
		for _, waiter := range status.Waiters {
			if len(status.Holders) > 0 {
				behind[waiter.Purpose] = dirOf(status.Holders[0])
			}
		}
	}
	turns, err := c.heldLocksOf("init")
	var running []RunningInit
	for _, status := range turns {
		for i, h := range slices.Concat(status.Holders, status.Waiters) {
			found := RunningInit{Dir: dirOf(h), Host: h.Host, PID: h.PID, Since: h.Since, Behind: behind[h.Purpose]}
			if i >= len(status.Holders) {
				found.Behind = found.Dir
			}
			if strings.HasPrefix(h.Purpose, initPurpose) {
				running = append(running, found)
			}
		}
	}
	slices.SortStableFunc(running, func(a, b RunningInit) int { return a.Since.Compare(b.Since) })
	return running, annotate(errors.Join(err, downloadsErr))
}

// heldLocksOf returns the status of each lock of these kinds that is held.
func (c *Cache) heldLocksOf(kinds ...string) (held []lockfile.Status, err error) {
	keys, err := c.store.Shelf.Keys()
	for _, key := range keys {
		if kind, _, _ := strings.Cut(string(key), "-"); !slices.Contains(kinds, kind) {
			continue
		}
		status, inspectErr := lockfile.Inspect(c.store.Shelf.LockPath(key))
		if err = errors.Join(err, inspectErr); status.Held {
			held = append(held, status)
		}
	}
	return held, err
}
