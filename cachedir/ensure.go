package cachedir

import (
	"context"
	"sync"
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

// Ensure returns the directory for key, which is any text. If there is none,
// one caller among all processes runs fill while the others wait.
//
// fill gets an empty directory that is renamed once it has returned nil, so it
// must not store that path. Nobody sees a directory half-filled, and on Linux
// an executable in it can be run at once. If fill fails or its process dies,
// nothing is kept and the next caller runs its own; the error matches fill's.
func (c *Cache) Ensure(ctx context.Context, key string, fill func(ctx context.Context, dir string) error) (*Entry, error) {
	if _, err := c.store.Attach(ctx); err != nil {
		return nil, annotate(err)
	}
	place := c.store.Entry(key)
	hold, err := place.Hold(ctx)
	if err != nil {
		return nil, annotate(err)
	}
	var entry *Entry
	defer func() {
		if entry == nil {
			_ = hold.Release() // the fill's error or panic is the cause
		}
	}()
	if !place.Exists() {
		if err := place.Fill(ctx, fill); err != nil {
			return nil, annotate(err)
		}
	}
	place.Use()
	entry = &Entry{Dir: place.Files(), release: sync.OnceValue(func() error {
		place.Use()
		return annotate(hold.Release())
	})}
	return entry, nil
}
