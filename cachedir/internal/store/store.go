// Package store is the cache directory: docs/formats/cachedir.md describes
// what it holds. It knows nothing of running an init.
package store

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/procsafe/procsafe/cachedir/internal/tree"
	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/internal/gitmirror"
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

	// Modules and providers can be private. In a group's directory, package groupdir
	// gives the group the same.
	dirMode  = 0o700
	fileMode = 0o600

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
	root      string
	mustExist bool
	log       *slog.Logger

	mu sync.Mutex
	id string // of the cache that was last found at root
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
	if !filepath.IsAbs(dir) {
		current, err := os.Getwd()
		if err != nil {
			return nil, err
		}
		dir = tf.Resolve(current, dir)
	}
	s := &Store{root: tf.Resolve(dir, rootName), mustExist: mustExist, log: log}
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
	if !disk.IsExposed(s.root) || disk.HasOthersFiles(s.path(locksDir)) {
		return
	}
	if len(tree.Names(s.path(workspacesDir))) == 0 {
		disk.MakePrivate(s.root)
		return
	}
	// Another user may run plans in a workspace whose providers are symbolic links.
	for _, name := range tree.Names(s.root) {
		if name != packagesDir {
			disk.MakePrivate(s.path(name))
		}
	}
}

func (s *Store) path(elements ...string) string {
	return filepath.Join(s.root, filepath.Join(elements...))
}

// Attach returns the identity of the cache that is at the path now. Every
// operation starts with it, so that all users follow a replacement together.
func (s *Store) Attach(ctx context.Context) (string, error) {
	id, err := s.readID()
	if errors.Is(err, fs.ErrNotExist) {
		if s.mustExist {
			return "", fmt.Errorf("%s holds no cache and MustExist is set (is its volume mounted?): %w", filepath.Dir(s.root), fs.ErrNotExist)
		}
		id, err = s.create(ctx)
	}
	if err != nil {
		return "", err
	}
	s.mu.Lock()
	previous := s.id
	s.id = id
	s.mu.Unlock()
	if previous != "" && previous != id {
		s.log.WarnContext(ctx, "the cache directory was emptied or replaced", "path", filepath.Dir(s.root))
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
	text, err := readFile(path)
	if err != nil {
		return "", err
	}
	var found format
	err = json.Unmarshal(bytes.TrimPrefix(text, []byte("\ufeff")), &found)
	if err := disk.CheckVersion(path, found.Version, formatVersion); err != nil {
		return "", err
	}
	if err != nil || found.Version != formatVersion || found.ID == "" {
		return "", fmt.Errorf("%s names no format version: delete it if this is a version %d cache, or else use another directory", path, formatVersion)
	}
	return found.ID, nil
}

func (s *Store) create(ctx context.Context) (id string, err error) {
	if err := disk.MkdirAll(disk.Parent(s.root), 0o777); err != nil {
		return "", err
	}
	if err := disk.MkdirAll(s.path(locksDir), dirMode); err != nil {
		return "", err
	}
	s.makePrivate() // a lock that was taken just after a deletion has made the directory
	err = s.Do(ctx, Key("format"), lockfile.Options{Purpose: "starting the cache"}, func(ctx context.Context) error {
		if id, err = s.readID(); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if err := lockfile.Check(ctx); err != nil {
			return err
		}
		id = rand.Text()
		return disk.Replace(s.path(formatFile), encode(format{formatVersion, id}), fileMode)
	})
	return id, err
}

// digest names a list of texts. 96 bits are beyond anyone who aims at a given one.
func digest(parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return hex.EncodeToString(sum[:12])
}

func encode[T any](record T) []byte {
	data, _ := json.Marshal(record) // records hold only strings and numbers
	return append(data, '\n')
}

// readFile sees what another host has just written.
func readFile(path string) ([]byte, error) {
	if err := disk.Refresh(path); err != nil {
		return nil, err
	}
	return disk.ReadLimited(path, maxRecordSize)
}

// writeDurably is for a record whose loss would cost more than a download.
func writeDurably(path string, data []byte) error {
	if err := disk.MkdirAll(filepath.Dir(path), dirMode); err != nil {
		return err
	}
	return disk.Replace(path, data, fileMode)
}

// Now returns the time by the clock that dates the cache's files.
func (s *Store) Now() (time.Time, error) { return disk.Now(s.root) }

// Mirrors returns the store of git modules.
func (s *Store) Mirrors() gitmirror.Store {
	return gitmirror.Store{Dir: s.path(modulesDir), Log: s.log}
}

// readRecord returns false for a record that is missing or torn.
func readRecord[T any](path string) (T, bool) {
	var record, none T
	text, err := readFile(path)
	if err != nil || json.Unmarshal(text, &record) != nil {
		return none, false
	}
	return record, true
}

// writeRecord does not wait for the disk: a lost record costs a download.
func writeRecord[T any](path string, record T) error {
	if err := disk.MkdirAll(filepath.Dir(path), dirMode); err != nil {
		return err
	}
	return disk.ReplaceUnflushed(path, encode(record), fileMode)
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
