package store

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/procsafe/procsafe/cachedir/internal/tree"
	"github.com/procsafe/procsafe/internal/bounded"
	"github.com/procsafe/procsafe/lockfile"
)

// Limits say what Prune removes. Zero is no limit.
type Limits struct {
	MaxBytes  int64
	UnusedFor time.Duration
	DryRun    bool
}

// exceeded judges an item that has been idle for so long, in a cache of that size.
func (l Limits) exceeded(idle time.Duration, total int64) bool {
	return l.UnusedFor > 0 && idle >= l.UnusedFor || l.MaxBytes > 0 && total > l.MaxBytes
}

// A PruneReport says what Prune did.
type PruneReport struct {
	Removed               []string
	FreedBytes, KeptBytes int64
}

func (r *PruneReport) add(name string, size int64) {
	r.Removed = append(r.Removed, name)
	r.FreedBytes += size
}

// An item is a package or an entry.
type item struct {
	name, dir string
	id        string // of a package
	hold      Key    // of an entry
	size      int64
	lastUse   time.Time
}

// Prune sweeps, and then removes what is over the limits and not in use.
func (s *Store) Prune(ctx context.Context, limits Limits) (PruneReport, error) {
	report, sweepErr := s.sweep(ctx, "", limits.DryRun)
	items, listErr := s.items()
	var trash []string
	err := s.Do(ctx, pruneKey, lockfile.Options{Purpose: "pruning", Logger: s.log}, func(ctx context.Context) (err error) {
		trash, err = s.evict(ctx, items, limits, &report)
		return err
	})
	// Deleting is the slow part, and nobody waits for it.
	for _, dir := range trash {
		err = errors.Join(err, tree.Remove(dir))
	}
	if !limits.DryRun && err == nil {
		s.dropOldNeeds()
		s.dropIdleLocks(ctx)
	}
	return report, errors.Join(sweepErr, listErr, err)
}

func (s *Store) items() ([]item, error) {
	var items []item
	ids, err := tree.Leaves(s.path(packagesDir), SlotDepth+1)
	for _, id := range ids {
		if pkg, ok := parsePackage(id); ok {
			items = append(items, item{name: pkg.String(), dir: s.dirOf(pkg), id: id, size: tree.Size(s.Files(pkg))})
		}
	}
	for _, id := range tree.Names(s.path(entriesDir)) {
		entry := Entry{store: s, id: id}
		key, err := bounded.ReadFile(filepath.Join(entry.dir(), keyFile), maxRecordSize)
		if err != nil {
			key = []byte(entriesDir + "/" + id)
		}
		items = append(items, item{name: string(key), dir: entry.dir(), hold: entry.holdKey(), size: tree.Size(entry.Files())})
	}
	return items, err
}

// evict discards items, least recently used first. It needs the prune lock.
func (s *Store) evict(ctx context.Context, items []item, limits Limits, report *PruneReport) (trash []string, err error) {
	inUse, err := s.inUse(!limits.DryRun)
	if err != nil {
		return nil, err
	}
	for i := range items {
		if items[i].lastUse = tree.Modified(items[i].dir); !items[i].lastUse.IsZero() {
			report.KeptBytes += items[i].size
		}
	}
	slices.SortStableFunc(items, func(a, b item) int { return a.lastUse.Compare(b.lastUse) })
	for _, victim := range items {
		if inUse[victim.id] || !limits.exceeded(time.Since(victim.lastUse), report.KeptBytes) {
			continue
		}
		remove := func() {
			if victim.lastUse.IsZero() || !tree.Modified(victim.dir).Equal(victim.lastUse) {
				return // gone, or used since it was judged
			}
			if !limits.DryRun {
				dir, discardErr := s.discardItem(ctx, victim)
				if discardErr != nil {
					err = errors.Join(err, discardErr)
					return
				}
				trash = append(trash, dir)
			}
			report.add(victim.name, victim.size)
			report.KeptBytes -= victim.size
		}
		if victim.hold == "" {
			remove()
		} else {
			s.ifIdle(ctx, victim.hold, remove)
		}
	}
	return trash, errors.Join(err, ctx.Err())
}

func (s *Store) discardItem(ctx context.Context, victim item) (string, error) {
	trash, err := s.discard(victim.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	if victim.id == "" {
		s.log.InfoContext(ctx, "pruned entry", "path", victim.dir, "bytes", victim.size)
		return trash, nil
	}
	s.log.InfoContext(ctx, "pruned provider", "provider", victim.name, "bytes", victim.size)
	for parent := filepath.Dir(victim.dir); parent != s.path(packagesDir) && os.Remove(parent) == nil; {
		parent = filepath.Dir(parent)
	}
	return trash, nil
}

func (s *Store) dropOldNeeds() {
	for _, name := range tree.Names(s.path(configsDir)) {
		if path := s.path(configsDir, name); time.Since(tree.Modified(path)) > needsLifetime {
			_ = os.Remove(path) // the next Prune tries again
		}
	}
}
