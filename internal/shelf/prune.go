package shelf

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/lockfile"
)

// An Item is a directory that stays on its shelf until it is pruned.
type Item struct {
	Shelf      Shelf
	Dir        string
	Kind, Name string // for people
	Size       int64
	Linked     int64     // the part of Size that has other hard links, and that removing it does not free
	LastUse    time.Time // by the volume's clock
	InUse      bool      // it stays, whatever the limits
	Obsolete   bool      // it goes, whatever the limits, once it is not in use
	Guard      Key       // a lock that keeps it from being pruned, or ""
}

// Limits say what [Prune] removes. Zero is no limit.
type Limits struct {
	MaxBytes  int64
	UnusedFor time.Duration
	Now       time.Time // by the volume's clock
	DryRun    bool
}

// exceededBy judges an item that is one of total bytes.
func (l Limits) exceededBy(item Item, total int64) bool {
	tooOld := l.UnusedFor > 0 && l.Now.Sub(item.LastUse) >= l.UnusedFor
	tooMuch := l.MaxBytes > 0 && total > l.MaxBytes
	return item.Obsolete || tooOld || tooMuch
}

// A Report says what [Prune] did.
type Report struct {
	Removed   []Item
	KeptBytes int64
}

// Prune removes items, the least recently used first, until the rest are within the limits.
// Those with linked files go last, since that frees little.
// It keeps one that is in use, or has been used since it was listed, and waits for nobody.
//
// lock, unless nil, is what keeps InUse true to the facts. Prune stops if that is lost, and
// releases it before the slow part, the deleting.
func Prune(ctx context.Context, items []Item, limits Limits, lock *lockfile.Lock) (report Report, err error) {
	for _, item := range items {
		report.KeptBytes += item.Size
	}
	slices.SortStableFunc(items, func(a, b Item) int {
		return cmp.Or(cmp.Compare(min(a.Linked, 1), min(b.Linked, 1)), a.LastUse.Compare(b.LastUse))
	})
	var discarded []string
	for _, item := range items {
		if item.InUse || !limits.exceededBy(item, report.KeptBytes) {
			continue
		}
		if lock != nil && lock.Check() != nil {
			break // reported below
		}
		if !limits.DryRun {
			trash, evictErr := item.evict(ctx)
			if err = errors.Join(err, evictErr); trash == "" {
				continue
			}
			discarded = append(discarded, trash)
			item.Shelf.Log.InfoContext(ctx, "pruned "+item.Kind, "path", item.Dir, "bytes", item.Size)
		}
		report.Removed = append(report.Removed, item)
		report.KeptBytes -= item.Size
	}
	if lock != nil {
		err = errors.Join(err, lock.Check(), lock.Release())
	}
	for _, trash := range discarded {
		err = errors.Join(err, disk.RemoveTree(trash))
	}
	return report, errors.Join(err, ctx.Err())
}

// evict returns where the item has gone, or "" if it stays.
func (item Item) evict(ctx context.Context) (trash string, err error) {
	if item.Guard == "" {
		return item.discardIfUnused()
	}
	err = item.Shelf.IfFree(ctx, item.Guard, func(guard *lockfile.Lock) (err error) {
		if err = guard.Check(); err == nil {
			trash, err = item.discardIfUnused()
		}
		return err
	})
	return trash, err
}

func (item Item) discardIfUnused() (string, error) {
	s, parent := item.Shelf, filepath.Dir(item.Dir)
	if lastUse, err := disk.ModTime(item.Dir); lastUse.IsZero() || !lastUse.Equal(item.LastUse) {
		return "", err
	}
	if !s.Disposable && disk.MayBeUsedElsewhere(item.Dir) {
		return "", nil
	}
	trash, err := s.Discard(item.Dir)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	// Or else a power cut could bring it back with some of its files deleted.
	if err := disk.FlushDir(parent); err != nil {
		return "", err
	}
	// The directories that led only to it go too, except for those right below Root.
	for len(filepath.Dir(parent)) > len(s.Root) && os.Remove(parent) == nil {
		parent = filepath.Dir(parent)
	}
	return trash, nil
}
