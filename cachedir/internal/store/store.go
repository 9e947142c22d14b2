// Package store is the cache directory: docs/formats/cachedir.md describes
// what it holds. It knows nothing of running an init.
//
// On one shelf it keeps provider packages (packages.go), what their installs have
// added to lock files (memory.go), the entries of Ensure (entries.go), and the private
// stage of each running init (stage.go). place.go gives a workspace its providers.
package store

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/internal/gitmirror"
	"github.com/procsafe/procsafe/internal/shelf"
	"github.com/procsafe/procsafe/internal/tf"
	"github.com/procsafe/procsafe/lockfile"
)

const (
	formatVersion = 1

	// rootName is no host name, so it is free in a plain plugin cache, and the
	// tools pass over it there.
	rootName = "_procsafe"

	formatFile     = "format.json"
	packagesDir    = "packages"
	entriesDir     = "entries"
	workDir        = "work"
	locksDir       = "locks"
	workspacesDir  = "workspaces"
	configsDir     = "configs"
	modulesDir     = "modules"
	generationsDir = "generations"
	reserveDir     = "reserve"

	maxRecordSize = 4 << 20
)

// How long Prune keeps what has no other end.
const (
	// Locks are named by callers' keys and workspaces, so their files pile up.
	lockLifetime = time.Hour

	// So do the records of which providers a configuration needs.
	needsLifetime = 30 * 24 * time.Hour

	// Another host's workspace may be out of sight, and a pod's name never comes
	// back. Its packages stay for as long as a plan may wait for its apply.
	foreignLifetime = 14 * 24 * time.Hour
)

// A Store is an open cache directory. It holds no descriptor.
type Store struct {
	Shelf    shelf.Shelf
	Packages Packages

	mustExist bool

	id atomic.Pointer[string] // of the cache that was last found at root
}

type format struct {
	Version int    `json:"version"`
	ID      string `json:"id"`
}

// Open opens the cache in dir, and unless mustExist starts one if need be.
func Open(dir string, mustExist bool, log *slog.Logger) (*Store, error) {
	if dir == "" {
		return nil, errors.New("no cache directory is named")
	}
	dir, err := tf.Absolute(dir)
	if err != nil {
		return nil, err
	}
	s := &Store{Shelf: shelf.Shelf{Root: tf.Resolve(dir, rootName), Log: log}, mustExist: mustExist}
	s.Shelf.Locks, s.Shelf.Work = s.path(locksDir), s.path(workDir)
	s.Packages = Packages{shelf: s.Shelf, dir: s.path(packagesDir)}
	if _, err := s.Attach(context.Background()); err != nil {
		return nil, err
	}
	s.makePrivate()
	s.keepReserve()
	return s, nil
}

// makePrivate closes a cache that an earlier release has left open to all, as far as
// no other user depends on it.
func (s *Store) makePrivate() {
	if !disk.IsExposed(s.Shelf.Root) || disk.HasOthersFiles(s.path(locksDir)) {
		return
	}
	if len(disk.Names(s.path(workspacesDir))) == 0 {
		disk.MakePrivate(s.Shelf.Root)
		return
	}
	// Another user may run plans in a workspace whose providers are symbolic links.
	for _, name := range disk.Names(s.Shelf.Root) {
		if name != packagesDir {
			disk.MakePrivate(s.path(name))
		}
	}
}

func (s *Store) path(elements ...string) string {
	return filepath.Join(s.Shelf.Root, filepath.Join(elements...))
}

// Attach returns the identity of the cache that is at the path now. Every
// operation starts with it, so that all users follow a replacement together.
func (s *Store) Attach(ctx context.Context) (string, error) {
	id, err := s.readID()
	if errors.Is(err, fs.ErrNotExist) {
		if s.mustExist {
			return "", fmt.Errorf("%s holds no cache and MustExist is set (is its volume mounted?): %w",
				filepath.Dir(s.Shelf.Root), fs.ErrNotExist)
		}
		id, err = s.create(ctx)
	}
	if err != nil {
		return "", err
	}
	if previous := s.id.Swap(&id); previous != nil && *previous != id {
		s.Shelf.Log.WarnContext(ctx, "the cache directory was emptied or replaced", "path", filepath.Dir(s.Shelf.Root))
	}
	return id, nil
}

// Is reports whether the cache at the path still has that identity.
func (s *Store) Is(id string) bool {
	current, err := s.readID()
	return err == nil && current == id
}

func (s *Store) readID() (string, error) {
	path := s.path(formatFile)
	text, err := disk.ReadFresh(path, maxRecordSize)
	if err != nil {
		return "", err
	}
	found, _, err := disk.Decode[format](path, bytes.TrimPrefix(text, []byte("\ufeff")), formatVersion)
	if err == nil && found.ID == "" {
		err = fmt.Errorf("%s names no format version: delete it if this is a version %d cache, or else use another directory",
			path, formatVersion)
	}
	return found.ID, err
}

func (s *Store) create(ctx context.Context) (id string, err error) {
	if err := disk.MkdirAll(disk.Parent(s.Shelf.Root), 0o777); err != nil {
		return "", err
	}
	if err := disk.MkdirAll(s.path(locksDir), disk.DirMode); err != nil {
		return "", err
	}
	s.makePrivate() // a lock that was taken just after a deletion has made the directory
	err = s.Shelf.Do(ctx, "format", lockfile.Options{Purpose: "starting the cache"}, func(ctx context.Context) error {
		if id, err = s.readID(); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if err := lockfile.Check(ctx); err != nil {
			return err
		}
		id = rand.Text()
		return disk.WriteRecord(s.path(formatFile), format{formatVersion, id})
	})
	return id, err
}

// Mirrors returns the store of git modules.
func (s *Store) Mirrors() gitmirror.Store {
	return gitmirror.Store{Dir: s.path(modulesDir), Log: s.Shelf.Log}
}

// readHint returns false for a record that is missing, torn or unreadable: doing without costs a download or a hash.
func readHint[T any](path string) (T, bool) {
	var record, none T
	text, err := disk.ReadFresh(path, maxRecordSize)
	if err != nil || json.Unmarshal(text, &record) != nil {
		return none, false
	}
	return record, true
}

// below returns what follows a directory of any cache in path. The same cache
// can be mounted or spelt differently by the process that made a link.
func below(path, dir string) (string, bool) {
	marker := "/" + rootName + "/" + dir + "/"
	path = filepath.ToSlash(path)
	if at := strings.LastIndex(path, marker); at >= 0 {
		return path[at+len(marker):], true
	}
	return "", false
}

// IsInWork reports whether path lies in a work directory, such as a stage.
func IsInWork(path string) bool {
	_, found := below(path, workDir)
	return found
}
