package store

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/procsafe/procsafe/cachedir/internal/tree"
	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/lockfile"
)

// Limits say what Prune removes. Zero is no limit.
type Limits struct {
	MaxBytes      int64
	UnusedFor     time.Duration
	OtherHostsFor time.Duration // zero: foreignLifetime
	DryRun        bool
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

// Prune sweeps, and then removes what is over the limits and not in use.
func (s *Store) Prune(ctx context.Context, limits Limits) (report PruneReport, err error) {
	now, err := s.Now()
	if err != nil {
		return report, err
	}
	defer s.keepReserve()
	// On a full volume each pass frees the room for the locks of the next.
	for pass, removed := 0, 0; ; pass++ {
		if limits.DryRun {
			report = PruneReport{}
		}
		err = s.prune(ctx, limits, now, &report)
		if !isFull(err) || pass > 0 && (len(report.Removed) == removed || limits.DryRun) {
			break
		}
		removed = len(report.Removed)
		s.makeRoom(ctx)
	}
	if !limits.DryRun && err == nil {
		s.dropOldRecords(now)
		s.dropIdleLocks(ctx, now.Add(-lockLifetime))
	}
	return report, err
}

func (s *Store) prune(ctx context.Context, limits Limits, now time.Time, report *PruneReport) error {
	swept, sweepErr := s.sweep(ctx, "", limits.DryRun)
	report.Removed, report.FreedBytes = append(report.Removed, swept.Removed...), report.FreedBytes+swept.FreedBytes
	leftovers, mirrorsErr := s.Mirrors().Sweep(ctx, limits.DryRun)
	for _, leftover := range leftovers {
		report.add(modulesDir+"/"+leftover.Name, leftover.Size)
	}
	items, listErr := s.items()
	trash, err := s.evict(ctx, items, limits, now, report)
	// Deleting is the slow part, and nobody waits for it.
	for _, dir := range trash {
		err = errors.Join(err, disk.RemoveTree(dir))
	}
	return errors.Join(sweepErr, mirrorsErr, listErr, err)
}

// evict discards items, least recently used first.
func (s *Store) evict(ctx context.Context, items []Item, limits Limits, now time.Time, report *PruneReport) (trash []string, err error) {
	lock, err := s.Lock(ctx, pruneKey, lockfile.Options{Purpose: "pruning", Logger: s.log})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, lock.Release()) }()
	linked, err := s.inUse(now.Add(-cmp.Or(limits.OtherHostsFor, foreignLifetime)), !limits.DryRun)
	if linked == nil {
		return nil, err
	}
	report.KeptBytes = 0
	for _, item := range items {
		report.KeptBytes += item.Size
	}
	slices.SortStableFunc(items, func(a, b Item) int { return a.LastUse.Compare(b.LastUse) })
	for _, victim := range items {
		if victim.InUse || linked[victim.id] || !victim.superseded && !limits.exceeded(now.Sub(victim.LastUse), report.KeptBytes) {
			continue
		}
		if lost := lock.Check(); lost != nil {
			return trash, errors.Join(err, lost)
		}
		dir, removed, removeErr := s.remove(ctx, victim, limits.DryRun)
		if err = errors.Join(err, removeErr); dir != "" {
			trash = append(trash, dir)
		}
		if removed {
			report.add(victim.Name, victim.Size)
			report.KeptBytes -= victim.Size
		}
	}
	return trash, errors.Join(err, ctx.Err())
}

// remove keeps an item that is held, or was used since it was listed.
func (s *Store) remove(ctx context.Context, victim Item, dryRun bool) (trash string, removed bool, err error) {
	switch {
	case dryRun && victim.Kind == KindEntry:
		status, err := lockfile.Inspect(s.path(locksDir, string(Entry{id: victim.id}.holdKey())))
		return "", !status.Held && err == nil, err
	case dryRun:
		return "", true, nil
	case victim.Kind == KindModule:
		removed, err = s.Mirrors().Remove(ctx, victim.mirror)
		return "", removed, err
	case victim.Kind == KindEntry:
		trash, err = s.discardEntry(ctx, victim)
	default:
		trash, err = s.discardPackage(ctx, victim)
	}
	return trash, trash != "", err
}

func (s *Store) discardUnused(victim Item) (string, error) {
	if lastUse, err := disk.ModTime(victim.dir); lastUse.IsZero() || !lastUse.Equal(victim.LastUse) || disk.MayBeUsedElsewhere(victim.dir) {
		return "", err
	}
	trash, err := s.discard(victim.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	// Or else a power cut could bring it back with some of its files deleted.
	if err := disk.FlushDir(filepath.Dir(victim.dir)); err != nil {
		return "", err
	}
	return trash, nil
}

func (s *Store) discardEntry(ctx context.Context, victim Item) (trash string, err error) {
	_, err = s.ifIdle(ctx, Entry{id: victim.id}.holdKey(), func(hold *lockfile.Lock) error {
		if err := hold.Check(); err != nil {
			return err
		}
		trash, err = s.discardUnused(victim)
		return err
	})
	if trash != "" {
		s.log.InfoContext(ctx, "pruned entry", "path", victim.dir, "bytes", victim.Size)
	}
	return trash, err
}

func (s *Store) discardPackage(ctx context.Context, victim Item) (string, error) {
	trash, err := s.discardUnused(victim)
	if trash == "" {
		return "", err
	}
	s.log.InfoContext(ctx, "pruned provider", "provider", victim.Name, "bytes", victim.Size)
	for parent := filepath.Dir(victim.dir); parent != s.path(packagesDir) && os.Remove(parent) == nil; {
		parent = filepath.Dir(parent)
	}
	return trash, nil
}

func (s *Store) dropOldRecords(now time.Time) {
	for _, name := range tree.Names(s.path(configsDir)) {
		if path := s.path(configsDir, name); now.Sub(tree.Modified(path)) > needsLifetime {
			_ = os.Remove(path) // the next Prune tries again
		}
	}
}
