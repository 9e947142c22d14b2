// Package stage is the private plugin cache and TMPDIR of one init. The tool
// finds stored packages there as links, and unpacks its downloads beside them.
package stage

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/procsafe/procsafe/cachedir/internal/providerlock"
	"github.com/procsafe/procsafe/cachedir/internal/store"
	"github.com/procsafe/procsafe/cachedir/internal/tree"
	"github.com/procsafe/procsafe/internal/disk"
)

// A Stage is a work directory of the store. One goroutine at a time may use it.
type Stage struct {
	// Plugins is the plugin cache.
	Plugins string

	dir, temp string
	hashed    map[store.Slot]hashed
}

type hashed struct {
	stamp  tree.Stamp
	digest providerlock.Digest
}

// New makes an empty stage, which anyone may delete once the caller has let go of
// the lock owner.
func New(ctx context.Context, cache *store.Store, owner store.Key) (*Stage, error) {
	dir, err := cache.NewWork(ctx, owner)
	if err != nil {
		return nil, err
	}
	s := &Stage{Plugins: filepath.Join(dir, store.StageDir), dir: dir, temp: filepath.Join(dir, "tmp"), hashed: map[store.Slot]hashed{}}
	if err := errors.Join(disk.Mkdir(s.Plugins, 0o777), disk.Mkdir(s.temp, 0o777)); err != nil {
		s.Remove()
		return nil, err
	}
	return s, nil
}

// Remove deletes the stage. What it cannot delete, a later init or Prune does.
func (s *Stage) Remove() { _ = disk.RemoveTree(s.dir) }

// Env returns the variables that make the tool use the stage, whatever it would
// inherit or its CLI configuration says. An empty value unsets one. With
// unverified, the tool takes a package for which the lock file has no entry.
func (s *Stage) Env(unverified bool) map[string]string {
	const mayBreak = "TF_PLUGIN_CACHE_MAY_BREAK_DEPENDENCY_LOCK_FILE"
	env := map[string]string{"TF_PLUGIN_CACHE_DIR": s.Plugins, "TMPDIR": s.temp, mayBreak: ""}
	if runtime.GOOS == "windows" {
		env["TMP"], env["TEMP"] = s.temp, s.temp
	}
	if unverified {
		env[mayBreak] = "true"
	}
	return env
}

// Path returns a place in the stage that the tool does not use by itself.
func (s *Stage) Path(name string) string { return filepath.Join(s.dir, name) }

// Size returns the bytes that the tool has written to the stage.
func (s *Stage) Size() int64 { return disk.Size(s.dir) }

// Downloading reports whether the tool has a provider's zip in its TMPDIR.
func (s *Stage) Downloading() bool {
	return slices.ContainsFunc(tree.Names(s.temp), func(name string) bool { return strings.HasPrefix(name, "terraform-provider") })
}

// IsDownload reports whether the tool has unpacked something in the slot.
func (s *Stage) IsDownload(slot store.Slot) bool {
	info, err := os.Lstat(slot.In(s.Plugins))
	return err == nil && info.IsDir()
}

// Hash returns the digest of a download, and writes its files to the disk. It
// does the work again only if they have changed.
func (s *Stage) Hash(ctx context.Context, slot store.Slot) (providerlock.Digest, error) {
	dir := slot.In(s.Plugins)
	stamp, err := tree.StampOf(dir)
	if known := s.hashed[slot]; err != nil || known.stamp == stamp {
		return known.digest, err
	}
	var syncing sync.WaitGroup
	var syncErr error
	syncing.Go(func() { syncErr = disk.FlushTree(ctx, dir) })
	digest, err := providerlock.HashDir(ctx, dir)
	syncing.Wait()
	if err = errors.Join(err, syncErr); err == nil {
		s.hashed[slot] = hashed{stamp, digest}
	}
	return digest, err
}
