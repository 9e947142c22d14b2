package store

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/internal/shelf"
)

// pluginsDir is the plugin cache in a stage.
const pluginsDir = "plugins"

// A Stage is the private plugin cache and TMPDIR of one init, in a work directory. The tool finds
// stored packages there as links, and unpacks its downloads beside them. One goroutine at a time may use it.
type Stage struct {
	// Plugins is the plugin cache.
	Plugins string

	dir, temp string
	hashed    map[Release]hashed
}

type hashed struct {
	stamp  Stamp
	digest Digest
}

// NewStage makes an empty stage, which anyone may delete once the caller has let go of
// the lock owner.
func (s *Store) NewStage(ctx context.Context, owner shelf.Key) (*Stage, error) {
	dir, err := s.Shelf.NewWork(ctx, owner)
	if err != nil {
		return nil, err
	}
	stage := &Stage{dir: dir, hashed: map[Release]hashed{}}
	stage.Plugins, stage.temp = stage.Path(pluginsDir), stage.Path("tmp")
	if err := errors.Join(disk.Mkdir(stage.Plugins, 0o777), disk.Mkdir(stage.temp, 0o777)); err != nil {
		stage.Remove()
		return nil, err
	}
	return stage, nil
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
	isZip := func(name string) bool { return strings.HasPrefix(name, "terraform-provider") }
	return slices.ContainsFunc(disk.Names(s.temp), isZip)
}

// IsDownload reports whether the tool has unpacked the release here.
func (s *Stage) IsDownload(release Release) bool {
	info, err := os.Lstat(release.In(s.Plugins))
	return err == nil && info.IsDir()
}

// WasLocked reports whether the tool has left a lock file beside the release.
func (s *Stage) WasLocked(release Release) bool { return disk.Exists(release.In(s.Plugins) + ".lock") }

// Hash returns the digest of a download, and writes its files to the disk. It
// does the work again only if they have changed.
func (s *Stage) Hash(ctx context.Context, release Release) (Digest, error) {
	dir := release.In(s.Plugins)
	stamp, err := StampOf(dir)
	if known := s.hashed[release]; err != nil || known.stamp == stamp {
		return known.digest, err
	}
	var syncing sync.WaitGroup
	var syncErr error
	syncing.Go(func() { syncErr = disk.FlushTree(ctx, dir) })
	digest, err := HashDir(ctx, dir)
	syncing.Wait()
	if err = errors.Join(err, syncErr); err == nil {
		s.hashed[release] = hashed{stamp, digest}
	}
	return digest, err
}
