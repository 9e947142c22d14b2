package cachedir

import (
	"context"
	"errors"
	"log/slog"
	"sync"

	"github.com/procsafe/procsafe/internal/spans"
)

// An Entry is a directory that [Cache.Ensure] has filled.
type Entry struct {
	// Dir is absolute, and safe from Prune until Release. Every user of the key
	// shares it, so nothing should write there.
	Dir string

	release func() error
}

// Release lets Prune remove the entry. Further calls return the same.
func (e *Entry) Release() error {
	if e == nil || e.release == nil {
		return nil
	}
	return e.release()
}

// Ensure returns the directory for key, which is any text. If there is none, or it
// has lost a file, one caller among all processes runs fill while the others wait.
//
// fill gets an empty directory that is renamed once it has returned nil, so it
// must not store that path. Nobody sees a directory half-filled, and on Linux
// an executable in it can be run at once. If fill fails or its process dies,
// nothing is kept and the next caller runs its own; the error matches fill's.
// That caller first waits for the tools that package execx started with the dead
// fill's context, as with [Cache.Section].
//
// The key is stored to name the entry, without the user, password and query of
// any URL in it. Keep other secrets out of it.
func (c *Cache) Ensure(ctx context.Context, key string, fill func(ctx context.Context, dir string) error) (_ *Entry, err error) {
	ctx, span := spans.Start(ctx, "cache.ensure")
	filled := false
	defer func() { span.End(err, slog.Bool("hit", err == nil && !filled)) }()
	if fill == nil {
		fill = func(context.Context, string) error { return errors.New("the entry is missing, and fill is nil") }
	}
	if _, err := c.store.Attach(ctx); err != nil {
		return nil, annotate(err)
	}
	dir, release, err := c.store.Ensure(ctx, key, func(ctx context.Context, dir string) error {
		filled = true
		return fill(ctx, dir)
	})
	if err != nil {
		return nil, annotate(err)
	}
	return &Entry{Dir: dir, release: sync.OnceValue(func() error { return annotate(release()) })}, nil
}

// Invalidate makes the next [Cache.Ensure] of key fill a new directory, in any
// process of this release or a later one. Whoever holds the old [Entry] keeps it
// unchanged, and Prune removes it once it is released. An unknown key is no error.
func (c *Cache) Invalidate(ctx context.Context, key string) error {
	if _, err := c.store.Attach(ctx); err != nil {
		return annotate(err)
	}
	return annotate(c.store.Invalidate(ctx, key))
}
