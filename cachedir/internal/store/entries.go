package store

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"

	"github.com/procsafe/procsafe/cachedir/internal/tree"
	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/lockfile"
)

const (
	keyFile   = "key"
	namesFile = "names" // of the files that the fill left, each ended by a NUL
)

// An Entry is the place of a directory that a caller fills.
type Entry struct {
	store *Store
	name  string // the key without its credentials
	id    string // the key's hash, and after an Invalidate "-" and a generation
}

// The places in which a URL has credentials.
var (
	userInfo = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(://)[^/\s@]*(:\S*)?@`) })
	query    = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(://[^?\s]*\?)\S+`) })
)

func withoutCredentials(key string) string {
	return query().ReplaceAllString(userInfo().ReplaceAllString(key, "${1}***@"), "${1}***")
}

func hashOf(key string) string {
	sum := sha256.Sum256([]byte(key))
	return hex.EncodeToString(sum[:])
}

// Entry returns the current place for key.
func (s *Store) Entry(key string) (Entry, error) {
	id, err := s.currentID(hashOf(key))
	return Entry{s, withoutCredentials(key), id}, err
}

func (s *Store) currentID(hash string) (string, error) {
	generation, err := readFile(s.path(generationsDir, hash))
	if errors.Is(err, fs.ErrNotExist) {
		return hash, nil
	}
	return hash + "-" + digest(string(generation)), err
}

// Invalidate gives key a new place. The old one stays until nobody holds it.
func (s *Store) Invalidate(ctx context.Context, key string) error {
	old, err := s.Entry(key)
	if err == nil {
		err = writeDurably(s.path(generationsDir, hashOf(key)), []byte(rand.Text()))
	}
	if err != nil {
		return err
	}
	victim := old.item()
	victim.LastUse = tree.Modified(victim.dir)
	if trash, _ := s.discardEntry(ctx, victim); trash != "" { // or else Prune removes it
		_ = disk.RemoveTree(trash)
	}
	return nil
}

func (e Entry) dir() string { return e.store.path(entriesDir, e.id) }

func (e Entry) holdKey() Key { return NewKey("entry", e.id) }

// Files returns the directory, which may not exist.
func (e Entry) Files() string { return filepath.Join(e.dir(), filesDir) }

// Exists reports whether the entry has been filled, and still has its files: a
// clean-up by age deletes them one by one, and leaves the directories.
func (e Entry) Exists() (bool, error) {
	for _, dir := range []string{e.dir(), e.Files()} {
		if filled, err := disk.Present(dir); !filled {
			return false, err
		}
	}
	record, err := readFile(filepath.Join(e.dir(), namesFile))
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, disk.ErrTooLarge) {
		names, err := tree.Files(e.Files())
		return len(names) > 0, err
	} else if err != nil {
		return false, err
	}
	names := strings.Split(string(record), "\x00")
	for _, name := range names[:len(names)-1] {
		path := filepath.Join(e.Files(), name)
		if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
			if found, err := disk.Present(path); !found { // which asks a network volume again
				return false, err
			}
		}
	}
	return true, nil
}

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
		if filled, err := e.Exists(); filled || err != nil {
			return err
		}
		work, err := e.store.NewWork(ctx, owner)
		if err != nil {
			return err
		}
		defer func() { _ = disk.RemoveTree(work) }() // a later sweep tries again
		files := filepath.Join(work, filesDir)
		if err := disk.Mkdir(files, 0o777); err != nil {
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
		return e.publish(ctx, files)
	})
}

func (e Entry) publish(ctx context.Context, files string) error {
	disk.MakeRemovable(files, "")
	if err := errors.Join(disk.ShareTree(files), disk.FlushTree(ctx, files), tree.AwaitWriters(files)); err != nil {
		return err
	}
	names, err := tree.Files(files)
	if err != nil {
		return err
	}
	if filled, err := e.Exists(); !filled && err == nil && lockfile.Check(ctx) == nil && !tree.Modified(e.dir()).IsZero() {
		trash, err := e.store.discard(e.dir()) // what a clean-up has left of it
		if err != nil {
			return err
		}
		defer func() { _ = disk.RemoveTree(trash) }() // a later sweep tries again
	}
	records := map[string][]byte{keyFile: []byte(e.name), namesFile: []byte(strings.Join(append(names, ""), "\x00"))}
	err = e.store.publish(ctx, files, e.dir(), records)
	if filled, _ := e.Exists(); filled && errors.Is(err, fs.ErrExist) {
		return nil // another host has filled it, on a volume whose locks do not reach it
	}
	return err
}
