package store

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"os"
	"path/filepath"

	"github.com/procsafe/procsafe/cachedir/internal/tree"
	"github.com/procsafe/procsafe/lockfile"
)

const keyFile = "key"

// An Entry is the place of a directory that a caller fills.
type Entry struct {
	store   *Store
	key, id string
}

// Entry returns the place for key.
func (s *Store) Entry(key string) Entry {
	sum := sha256.Sum256([]byte(key))
	return Entry{s, key, hex.EncodeToString(sum[:])}
}

func (e Entry) dir() string { return e.store.path(entriesDir, e.id) }

func (e Entry) holdKey() Key { return NewKey("entry", e.id) }

// Files returns the directory, which may not exist.
func (e Entry) Files() string { return filepath.Join(e.dir(), filesDir) }

// Exists reports whether the entry has been filled.
func (e Entry) Exists() bool { return !tree.Modified(e.Files()).IsZero() }

// Use notes that the entry was used now.
func (e Entry) Use() { touch(e.dir()) }

// Hold keeps the entry from being pruned.
func (e Entry) Hold(ctx context.Context) (*lockfile.Lock, error) {
	return e.store.Lock(ctx, e.holdKey(), lockfile.Options{Shared: true, Purpose: "using an entry"})
}

// Fill calls fill and publishes its directory, unless another caller does so
// first. The caller holds the entry.
func (e Entry) Fill(ctx context.Context, fill func(context.Context, string) error) error {
	owner := NewKey("fill", e.id)
	return e.store.Do(ctx, owner, lockfile.Options{Purpose: "filling an entry", Logger: e.store.log}, func(ctx context.Context) error {
		if e.Exists() {
			return nil
		}
		work, err := e.store.NewWork(ctx, owner)
		if err != nil {
			return err
		}
		defer func() { _ = tree.Remove(work) }() // a later sweep tries again
		files := filepath.Join(work, filesDir)
		if err := os.Mkdir(files, 0o777); err != nil {
			return err
		}
		id, err := e.store.readID()
		if err != nil {
			return err
		}
		if err := fill(ctx, files); err != nil {
			return err
		}
		// A fill that makes its own parents would hide that its first files are gone.
		if !e.store.Is(id) {
			return errors.New("the cache directory was emptied or replaced during the fill")
		}
		return e.publish(files)
	})
}

func (e Entry) publish(files string) error {
	// Removing the entry's directory clears one whose files somebody deleted.
	if err := errors.Join(tree.MakeRemovable(files), tree.Sync(files), tree.AwaitWriters(files), tree.Remove(e.dir())); err != nil {
		return err
	}
	return publish(files, e.dir(), keyFile, []byte(e.key))
}
