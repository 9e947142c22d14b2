package gitmirror

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/lockfile"
)

// A Mirror describes one mirror of a store.
type Mirror struct {
	Name    string // the source's host and path, or the directory's name if it is damaged
	Dir     string
	Size    int64     // in bytes; a file that several mirrors share counts in each
	LastUse time.Time // by the volume's clock
	InUse   bool      // by a running clone or fetch

	family string
}

// List returns the mirrors, least recently used first. It changes nothing. One
// that is unreadable or of a newer format is left out, and named in the error.
func (s Store) List() (mirrors []Mirror, err error) {
	names, err := disk.List(s.Dir)
	loans, loansErr := disk.List(s.path(loansDir))
	if err = errors.Join(err, loansErr); err != nil {
		return nil, err
	}
	for _, name := range names {
		if !mirrorName.MatchString(name) {
			continue
		}
		mirror := Mirror{Name: name, Dir: s.path(name), family: familyPrefix.FindString(name)}
		if m, readErr := readManifest(mirror.Dir); readErr == nil {
			mirror.Name = m.Name
		} else if !errors.Is(readErr, errDamaged) {
			err = errors.Join(err, readErr)
			continue
		}
		if mirror.LastUse = lastUse(mirror.Dir); mirror.LastUse.IsZero() {
			continue // it is being replaced or removed
		}
		mirror.Size = disk.Size(mirror.Dir)
		mirror.InUse = slices.ContainsFunc(loans, func(loan string) bool { return strings.HasPrefix(loan, name) && s.isLive(loan) })
		mirrors = append(mirrors, mirror)
	}
	slices.SortStableFunc(mirrors, func(a, b Mirror) int { return a.LastUse.Compare(b.LastUse) })
	return mirrors, err
}

func lastUse(mirror string) time.Time {
	info, err := os.Lstat(mirror)
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}

// isLive is also true of a loan whose lock cannot be looked at.
func (s Store) isLive(loan string) bool {
	status, err := lockfile.Inspect(s.path(loansDir, loan, loanLock))
	return status.Held || err != nil
}

// Remove deletes a mirror that List returned, and reports whether it did. It
// keeps one that is in use, or has been used since. It never waits.
func (s Store) Remove(ctx context.Context, mirror Mirror) (removed bool, err error) {
	if mirror.InUse {
		return false, nil
	}
	err = s.ifIdle(ctx, mirror.family, func(turn *lockfile.Lock) error {
		if err := disk.Refresh(mirror.Dir); err != nil || !lastUse(mirror.Dir).Equal(mirror.LastUse) {
			return err
		}
		// A removal that is cut off leaves a mirror that its manifest shows to be damaged.
		err := turn.Check()
		if err == nil {
			err = os.RemoveAll(mirror.Dir)
		}
		if removed = err == nil; removed {
			s.Log.InfoContext(ctx, "pruned mirror", "path", mirror.Dir, "bytes", mirror.Size)
		}
		return err
	})
	return removed, err
}

// ifIdle calls fn with the family's turn, unless another has it.
func (s Store) ifIdle(ctx context.Context, family string, fn func(turn *lockfile.Lock) error) error {
	turn, err := lockfile.Acquire(ctx, s.path(turnsDir, family), lockfile.Options{NoWait: true, Purpose: "pruning"})
	if errors.Is(err, lockfile.ErrLocked) {
		return nil
	} else if err != nil {
		return err
	}
	defer func() { _ = turn.Release() }() // fn may have removed the file
	return fn(turn)
}

// A Leftover is what a killed clone or fetch left in the store.
type Leftover struct {
	Name string // relative to the store, with slashes
	Size int64
}

// Sweep removes the leftovers, and the locks of sources that have no mirror.
// It never waits. With dryRun it only lists the leftovers.
func (s Store) Sweep(ctx context.Context, dryRun bool) (swept []Leftover, err error) {
	mirrors, mirrorsErr := disk.List(s.Dir)
	turns, turnsErr := disk.List(s.path(turnsDir))
	loans, loansErr := disk.List(s.path(loansDir))
	if err := errors.Join(mirrorsErr, turnsErr, loansErr); err != nil {
		return nil, err
	}
	var families []string
	for _, name := range slices.Concat(turns, loans) {
		if family := familyPrefix.FindString(name); family != "" && !slices.Contains(families, family) {
			families = append(families, family)
		}
	}
	for _, family := range families {
		err = errors.Join(err, s.ifIdle(ctx, family, func(turn *lockfile.Lock) error {
			found, err := s.sweepFamily(ctx, family, dryRun)
			swept = append(swept, found...)
			if err != nil || dryRun || slices.ContainsFunc(mirrors, func(name string) bool { return strings.HasPrefix(name, family) }) {
				return err
			}
			return turn.Remove()
		}))
	}
	return swept, err
}

// sweepFamily needs the family's turn, under which a new loan takes its lock.
func (s Store) sweepFamily(ctx context.Context, family string, dryRun bool) (swept []Leftover, err error) {
	loans, err := disk.List(s.path(loansDir))
	for _, loan := range loans {
		dir := s.path(loansDir, loan)
		if !strings.HasPrefix(loan, family) || s.isLive(loan) || disk.MayBeUsedElsewhere(dir) {
			continue
		}
		leftover := Leftover{Name: loansDir + "/" + loan, Size: disk.Size(dir)}
		if !dryRun {
			if removeErr := os.RemoveAll(dir); removeErr != nil {
				err = errors.Join(err, removeErr)
				continue
			}
			s.Log.DebugContext(ctx, "removed what a finished or dead fetch left", "path", dir, "bytes", leftover.Size)
		}
		swept = append(swept, leftover)
	}
	return swept, err
}
