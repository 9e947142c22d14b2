package store

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/internal/shelf"
	"github.com/procsafe/procsafe/lockfile"
)

// The kinds of items.
const (
	KindProvider = "provider"
	KindEntry    = "entry"
	KindModule   = "module"
)

// reserveFiles covers the lock files and the directory that Prune needs before it
// has freed anything.
const reserveFiles = 8

// List returns all items, and takes no lock. After an error there may be more.
func (s *Store) List() ([]shelf.Item, error) {
	items, err := s.items()
	return items, errors.Join(err, s.markLinked(items, time.Now().Add(-foreignLifetime), false))
}

// items does not know yet which packages have symbolic links to them.
func (s *Store) items() ([]shelf.Item, error) {
	packages, packagesErr := s.Packages.items()
	entries, entriesErr := s.entryItems()
	mirrors, mirrorsErr := s.Mirrors().List()
	items, err := slices.Concat(packages, entries), errors.Join(packagesErr, entriesErr, mirrorsErr)
	for i, item := range items {
		var timeErr, sizeErr error
		items[i].LastUse, timeErr = disk.ModTime(item.Dir)
		items[i].Size, sizeErr = disk.Measure(filepath.Join(item.Dir, filesDir))
		err = errors.Join(err, timeErr, sizeErr)
	}
	for _, mirror := range mirrors {
		mirror.Kind = KindModule
		items = append(items, mirror)
	}
	hasGone := func(item shelf.Item) bool { return item.LastUse.IsZero() }
	return slices.DeleteFunc(items, hasGone), err
}

// Prune sweeps, and then removes what is over the limits and not in use. otherHostsFor,
// unless zero, takes the place of foreignLifetime.
func (s *Store) Prune(ctx context.Context, limits shelf.Limits, otherHostsFor time.Duration) (shelf.Report, error) {
	var err error
	if limits.Now, err = disk.Now(s.Shelf.Root); err != nil {
		return shelf.Report{}, err
	}
	defer s.keepReserve()
	foreignSince := limits.Now.Add(-cmp.Or(otherHostsFor, foreignLifetime))
	report, err := s.pruneOnce(ctx, limits, foreignSince)
	// On a full volume not even a lock can be made. Each pass frees the room for those of the next.
	for disk.IsFull(err) {
		_ = os.RemoveAll(s.path(reserveDir)) // the pass reports if it is not enough
		s.dropFreeLocks(ctx, limits.Now.Add(lockLifetime))
		earlier := report.Removed
		if report, err = s.pruneOnce(ctx, limits, foreignSince); limits.DryRun {
			break
		}
		stuck := len(report.Removed) == 0
		if report.Removed = append(earlier, report.Removed...); stuck {
			break
		}
	}
	if !limits.DryRun && err == nil {
		s.dropOldNeeds(limits.Now.Add(-needsLifetime))
		s.dropFreeLocks(ctx, limits.Now.Add(-lockLifetime))
	}
	return report, err
}

func (s *Store) pruneOnce(ctx context.Context, limits shelf.Limits, foreignSince time.Time) (shelf.Report, error) {
	work, workErr := s.Shelf.Sweep(ctx, limits.DryRun, s.Shelf.HasOwner)
	loans, loansErr := s.Mirrors().Sweep(ctx, limits.DryRun)
	swept := slices.Concat(work, loans)
	for i, item := range swept {
		swept[i].Name = filepath.ToSlash(item.Dir[len(s.Shelf.Root)+1:])
	}
	items, listErr := s.items()

	var report shelf.Report
	lock, err := lockfile.Acquire(ctx, s.Shelf.LockPath(pruneKey), lockfile.Options{Purpose: "pruning", Logger: s.Shelf.Log})
	if err == nil {
		linksErr := s.markLinked(items, foreignSince, !limits.DryRun)
		report, err = shelf.Prune(ctx, items, limits, lock)
		err = errors.Join(linksErr, err)
	}
	report.Removed = append(swept, report.Removed...)
	return report, errors.Join(workErr, loansErr, listErr, err)
}

// keepReserve sets aside a few inodes and blocks, as far as there is room.
func (s *Store) keepReserve() {
	dir := s.path(reserveDir)
	if len(disk.Names(dir)) >= reserveFiles || disk.MkdirAll(dir, disk.DirMode) != nil {
		return
	}
	text := []byte("kept for pruning a full volume\n")
	for i := range reserveFiles {
		if disk.ReplaceUnflushed(filepath.Join(dir, strconv.Itoa(i)), text, disk.FileMode) != nil {
			return
		}
	}
}

func (s *Store) dropOldNeeds(before time.Time) {
	for _, name := range disk.Names(s.path(configsDir)) {
		if path := s.path(configsDir, name); disk.Modified(path).Before(before) {
			_ = os.Remove(path) // the next Prune tries again
		}
	}
}

func (s *Store) dropFreeLocks(ctx context.Context, before time.Time) {
	keys, _ := s.Shelf.Keys()
	for _, key := range keys {
		if key != pruneKey && disk.Modified(s.Shelf.LockPath(key)).Before(before) {
			_ = s.Shelf.IfFree(ctx, key, (*lockfile.Lock).Remove) // the next Prune tries again
		}
	}
}
