// Package shelf keeps directories that many processes fill, use and prune at once: provider
// packages, the entries of Ensure, and git mirrors.
//
// An item that was written or deleted in place would be found in part by its other users, and
// for good after a kill. So it is built in a private work directory and appears by one rename,
// and it is renamed out of sight before it is deleted. All that a killed process leaves is a
// work directory whose lock is free, which the next sweep deletes. The time of an item's
// directory is its last use.
package shelf

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/lockfile"
)

// trashOwner begins the name of a work directory that anyone may delete.
const trashOwner Key = "trash"

// A Shelf names the directories that hold the items. They are made when they are first needed.
type Shelf struct {
	Root  string // clean and absolute; all else lies below it
	Locks string // the lock files
	Work  string // what is being built or deleted
	Log   *slog.Logger

	// Disposable says that an item is checked at every use, and that each user has links of
	// its own. It then need not be flushed, and may go whatever other hosts are doing.
	Disposable bool
}

// Use notes that the item at path was used now, by the volume's clock. A failure only makes it look older.
func Use(path string) {
	// On a local disk the owner sets the time, since the kernel's clock for files is coarse.
	if disk.IsRemote(path) || os.Chtimes(path, time.Time{}, time.Now()) != nil {
		_ = disk.Touch(path)
	}
}

// FillOnce calls fill with a new work directory, unless isWhole says that there is no need.
// Of all who come at once, one fills while the others wait for the lock, and then find it done.
func (s Shelf) FillOnce(ctx context.Context, lock Key, opts lockfile.Options,
	isWhole func(context.Context) (bool, error), fill func(ctx context.Context, work string) error,
) error {
	return s.Do(ctx, lock, opts, func(ctx context.Context) error {
		if whole, err := isWhole(ctx); whole || err != nil {
			return err
		}
		work, err := s.NewWork(ctx, lock)
		if err != nil {
			return err
		}
		defer func() { _ = disk.RemoveTree(work) }() // a later sweep tries again
		return fill(ctx, work)
	})
}

// Publish makes dir appear in one step, by renaming built, whose files are on the disk already.
// It fails if dir exists, and returns once dir would survive a power cut.
//
// held has to confirm the caller's locks: whoever got one that this host lost has swept a part of built.
func (s Shelf) Publish(built, dir string, held func() error) error {
	err := disk.MkdirAll(filepath.Dir(dir), disk.DirMode)
	if err == nil && !s.Disposable {
		err = disk.FlushDir(built)
	}
	if err = errors.Join(err, held()); err != nil {
		return err
	}
	if err := os.Rename(built, dir); err != nil || s.Disposable {
		return err
	}
	var parents []string
	for parent := dir; len(parent) > len(s.Root); {
		parent = filepath.Dir(parent)
		parents = append(parents, parent)
	}
	return disk.Flush(context.Background(), parents)
}

// Replace is [Shelf.Publish] in the place of whatever is at dir. For an instant there is nothing.
func (s Shelf) Replace(built, dir string, held func() error) error {
	if err := held(); err != nil {
		return err
	}
	trash, err := s.Discard(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	defer func() { _ = disk.RemoveTree(trash) }() // a later sweep tries again
	return s.Publish(built, dir, held)
}

// Discard takes dir out of sight in one step, so that nobody finds it half deleted. It
// returns where dir is now, for the caller or the next sweep to delete.
func (s Shelf) Discard(dir string) (trash string, err error) {
	trash = s.WorkPath(trashOwner)
	if err := disk.MkdirAll(s.Work, disk.DirMode); err != nil {
		return trash, err
	}
	return trash, os.Rename(dir, trash)
}

// WorkPath returns a path for a work directory. Since none is used twice, one
// whose owner was once seen dead can be deleted without a lock.
func (s Shelf) WorkPath(owner Key) string {
	return filepath.Join(s.Work, string(owner)+"."+rand.Text()[:8])
}

func ownerOf(work string) Key {
	owner, _, _ := strings.Cut(work, ".")
	return Key(owner)
}

// NewWork makes a private directory that lives for as long as the caller holds the
// lock owner. It first deletes what dead runs have left, that lock's earlier holders among them.
func (s Shelf) NewWork(ctx context.Context, owner Key) (string, error) {
	_, _ = s.Sweep(ctx, false, func(work string) (bool, error) { // a prune reports what cannot be deleted
		if ownerOf(work) == owner {
			return false, nil
		}
		return s.HasOwner(work)
	})
	dir := s.WorkPath(owner)
	return dir, disk.MkdirAll(dir, disk.DirMode)
}

// HasOwner reports whether the lock is held that a work directory is named after.
func (s Shelf) HasOwner(work string) (bool, error) { return IsHeld(s.LockPath(ownerOf(work))) }

// Sweep deletes the trash, and each work directory for whose name keep returns false.
// It returns the latter, and with dryRun does only that.
func (s Shelf) Sweep(ctx context.Context, dryRun bool, keep func(work string) (bool, error)) ([]Item, error) {
	var swept []Item
	names, err := disk.List(s.Work)
	for _, name := range names {
		dir, isTrash := filepath.Join(s.Work, name), ownerOf(name) == trashOwner
		if !isTrash {
			kept, keepErr := keep(name)
			err = errors.Join(err, keepErr)
			// An owner that has just finished has taken its directory along.
			if kept || disk.Modified(dir).IsZero() || disk.MayBeUsedElsewhere(dir) {
				continue
			}
		}
		size := disk.Size(dir)
		if !dryRun {
			if removeErr := disk.RemoveTree(dir); removeErr != nil {
				err = errors.Join(err, s.UnlessAnotherUsers(removeErr))
				continue
			}
		}
		if isTrash {
			continue // whoever discarded it has counted it
		}
		swept = append(swept, Item{Dir: dir, Size: size})
		if !dryRun && !s.Disposable {
			s.Log.InfoContext(ctx, "removed what a dead run left", "path", dir, "bytes", size)
		}
	}
	return swept, err
}

// UnlessAnotherUsers drops the refusal that is usual in the work directories of a group's
// shelf: what a tool wrote there has its user's umask, and waits for that user.
func (s Shelf) UnlessAnotherUsers(err error) error {
	if errors.Is(err, fs.ErrPermission) && disk.IsShared(s.Root) {
		return nil
	}
	return err
}
