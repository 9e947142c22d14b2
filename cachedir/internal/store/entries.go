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
	"syscall"

	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/internal/shelf"
	"github.com/procsafe/procsafe/lockfile"
)

const (
	keyFile   = "key"
	namesFile = "names" // of the files that the fill left, each ended by a NUL
)

// An entry is the place of a directory that a caller fills.
type entry struct {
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

// entry returns the current place for key.
func (s *Store) entry(key string) (entry, error) {
	id, err := s.currentID(hashOf(key))
	return entry{s, withoutCredentials(key), id}, err
}

func (s *Store) currentID(hash string) (string, error) {
	generation, err := disk.ReadFresh(s.path(generationsDir, hash), maxRecordSize)
	if errors.Is(err, fs.ErrNotExist) {
		return hash, nil
	}
	return hash + "-" + shelf.Digest(string(generation)), err
}

// A Fill writes the files of an entry into the empty directory dir.
type Fill func(ctx context.Context, dir string) error

// Ensure returns the directory of key's entry, which fill makes if need be. It is safe from Prune until release.
func (s *Store) Ensure(ctx context.Context, key string, fill Fill) (dir string, release func() error, err error) {
	e, err := s.entry(key)
	if err != nil {
		return "", nil, err
	}
	hold, err := lockfile.Acquire(ctx, s.Shelf.LockPath(e.guard()), lockfile.Options{Shared: true, Purpose: "using an entry"})
	if err != nil {
		return "", nil, err
	}
	defer func() {
		if release == nil {
			_ = hold.Release() // the fill's error or panic is the cause
		}
	}()
	whole, err := e.isWhole(ctx)
	if err == nil && !whole {
		opts := lockfile.Options{Purpose: "filling an entry", Logger: s.Shelf.Log}
		err = s.Shelf.FillOnce(ctx, shelf.NewKey("fill", e.id), opts, e.isWhole, func(ctx context.Context, work string) error {
			if err := e.build(ctx, work, fill); err != nil {
				return err
			}
			return e.publish(ctx, work)
		})
	}
	if err != nil {
		return "", nil, err
	}
	shelf.Use(e.dir())
	return e.files(), func() error {
		shelf.Use(e.dir())
		return hold.Release()
	}, nil
}

// Invalidate gives key a new place. The old one stays until nobody holds it.
func (s *Store) Invalidate(ctx context.Context, key string) error {
	e, err := s.entry(key)
	if err == nil {
		err = disk.WriteFile(s.path(generationsDir, hashOf(key)), []byte(rand.Text()))
	}
	if err != nil {
		return err
	}
	old := e.item()
	old.LastUse, old.Obsolete = disk.Modified(old.Dir), true
	_, _ = shelf.Prune(ctx, []shelf.Item{old}, shelf.Limits{}, nil) // or else a later Prune removes it
	return nil
}

// entryItems counts an entry as in use while someone holds it.
func (s *Store) entryItems() (items []shelf.Item, err error) {
	ids, err := disk.List(s.path(entriesDir))
	for _, id := range ids {
		item := entry{store: s, name: entriesDir + "/" + id, id: id}.item()
		if key, err := disk.ReadFresh(filepath.Join(item.Dir, keyFile), maxRecordSize); err == nil {
			item.Name = withoutCredentials(string(key))
		}
		hash, _, _ := strings.Cut(id, "-")
		if current, err := s.currentID(hash); err == nil {
			item.Obsolete = current != id
		}
		var heldErr error
		item.InUse, heldErr = shelf.IsHeld(s.Shelf.LockPath(item.Guard))
		items, err = append(items, item), errors.Join(err, heldErr)
	}
	return items, err
}

func (e entry) dir() string      { return e.store.path(entriesDir, e.id) }
func (e entry) files() string    { return filepath.Join(e.dir(), filesDir) }
func (e entry) guard() shelf.Key { return shelf.NewKey("entry", e.id) }

func (e entry) item() shelf.Item {
	return shelf.Item{Shelf: e.store.Shelf, Dir: e.dir(), Kind: KindEntry, Name: e.name, Guard: e.guard()}
}

// isWhole reports whether the entry has been filled, and still has its files: a
// clean-up by age deletes them one by one, and leaves the directories.
func (e entry) isWhole(context.Context) (bool, error) {
	for _, dir := range []string{e.dir(), e.files()} {
		if filled, err := disk.Present(dir); !filled {
			return false, err
		}
	}
	record, err := disk.ReadFresh(filepath.Join(e.dir(), namesFile), maxRecordSize)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, disk.ErrTooLarge) {
		names, err := filesIn(e.files())
		return len(names) > 0, err
	} else if err != nil {
		return false, err
	}
	names := strings.Split(string(record), "\x00")
	for _, name := range names[:len(names)-1] {
		path := filepath.Join(e.files(), name)
		if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
			if found, err := disk.Present(path); !found { // which asks a network volume again
				return false, err
			}
		}
	}
	return true, nil
}

// build makes the work directory what the entry is to be, with its files on the disk.
func (e entry) build(ctx context.Context, work string, fill Fill) error {
	files := filepath.Join(work, filesDir)
	id, err := e.store.readID()
	if err = errors.Join(err, disk.Mkdir(files, 0o777)); err != nil {
		return err
	}
	if err := fill(ctx, files); err != nil {
		return err
	}
	// A fill that makes its own parents would hide that its first files are gone.
	if !e.store.Is(id) {
		return errors.New("the cache directory was emptied or replaced during the fill")
	}
	disk.MakeRemovable(files, "")
	if err := errors.Join(disk.ShareTree(files), disk.FlushTree(ctx, files), awaitWriters(files)); err != nil {
		return err
	}
	names, err := filesIn(files)
	list := strings.Join(append(names, ""), "\x00")
	return errors.Join(err,
		disk.ReplaceUnflushed(filepath.Join(work, keyFile), []byte(e.name), disk.FileMode),
		disk.ReplaceUnflushed(filepath.Join(work, namesFile), []byte(list), disk.FileMode))
}

// publish replaces what a clean-up has left of the entry, and never a whole one: on a
// volume whose locks do not reach other hosts, one of those may have filled it meanwhile.
func (e entry) publish(ctx context.Context, work string) error {
	held := func() error { return lockfile.Check(ctx) }
	err := e.store.Shelf.Publish(work, e.dir(), held)
	if !errors.Is(err, fs.ErrExist) && !errors.Is(err, syscall.ENOTDIR) {
		return err
	}
	if whole, err := e.isWhole(ctx); whole || err != nil {
		return err
	}
	return e.store.Shelf.Replace(work, e.dir(), held)
}
