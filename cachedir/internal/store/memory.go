package store

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"
	"time"

	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/internal/shelf"
)

// An Install records the hashes that installing a package from its source added
// to a lock file.
type Install struct {
	Tool    string   `json:"tool"`    // as the lock file's header names it
	Program string   `json:"program"` // the base name that it ran under, if known
	Added   []string `json:"added"`

	// Build tells versions of the tool apart: it is the size of the program, if known.
	Build int64 `json:"build,omitempty"`
	// At is by the volume's clock. Where a record lacks it, it is the file's time.
	At time.Time `json:"at,omitzero"`
}

func (s Packages) installsPath(pkg Package, settings string, before []string) string {
	return filepath.Join(s.dirOf(pkg), "replay-"+shelf.Digest(append([]string{settings}, before...)...)+".json")
}

// Installs returns, one per tool and build, those that were made under the settings and from
// a lock file with the hashes before, and the time of the last.
func (s Packages) Installs(pkg Package, settings string, before []string) ([]Install, time.Time) {
	path := s.installsPath(pkg, settings, before)
	installs, _ := readHint[[]Install](path)
	modified := disk.Modified(path)
	for i := range installs {
		installs[i].At = cmp.Or(installs[i].At, modified)
	}
	return slices.DeleteFunc(installs, func(install Install) bool {
		return !slices.Contains(slices.Concat(before, install.Added), pkg.Digest.H1())
	}), modified
}

// RecordInstall keeps an install with its package. Call it in [Packages.WithoutPrune].
func (s Packages) RecordInstall(ctx context.Context, pkg Package, settings string, before []string, install Install) error {
	return s.withPackage(ctx, pkg, func(context.Context) error {
		if !s.Has(pkg) {
			return nil // set aside since
		}
		installs, _ := s.Installs(pkg, settings, before)
		installs = slices.DeleteFunc(installs, func(old Install) bool {
			return old.Tool == install.Tool && old.Build == install.Build
		})
		return disk.WriteHint(s.installsPath(pkg, settings, before), append([]Install{install}, installs...))
	})
}

// Needs maps the names of the providers that a configuration turned out to
// need to their constraints.
type Needs map[string]string

// Needs is the hint of what a configuration needs.
func (s *Store) Needs(config string) Hint[Needs] {
	return Hint[Needs](s.path(configsDir, shelf.Digest(config)+".json"))
}

// LocksItsCache is the hint of whether a build of the tool locks the packages in its plugin cache.
func (s *Store) LocksItsCache(build string) Hint[bool] {
	return Hint[bool](s.path(configsDir, "tool-"+shelf.Digest(build)+".json"))
}

// A Hint is the path of a record without which an init takes longer, and does the same.
type Hint[T any] string

// Read returns false for one that is missing, torn or unreadable.
func (h Hint[T]) Read() (T, bool) { return readHint[T](string(h)) }

// Write replaces the record.
func (h Hint[T]) Write(record T) error {
	if err := disk.MkdirAll(filepath.Dir(string(h)), disk.DirMode); err != nil {
		return err
	}
	return disk.WriteHint(string(h), record)
}
