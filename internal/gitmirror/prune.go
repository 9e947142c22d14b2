package gitmirror

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/internal/shelf"
	"github.com/procsafe/procsafe/lockfile"
)

// List returns the mirrors, for [shelf.Prune]. Each is named by its source's host and path, or
// by its directory if it is damaged. A file that several share counts in the size of each.
// One that is unreadable or of a newer format is left out, and named in the error.
func (s Store) List() (mirrors []shelf.Item, err error) {
	names, err := disk.List(s.Dir)
	loans, loansErr := disk.List(s.path(loansDir))
	if err = errors.Join(err, loansErr); err != nil {
		return nil, err
	}
	for _, name := range names {
		if !mirrorName.MatchString(name) {
			continue
		}
		dir, family := s.path(name), familyPrefix.FindString(name)
		m, readErr := readManifest(dir)
		if readErr != nil && !errors.Is(readErr, errDamaged) {
			err = errors.Join(err, readErr)
			continue
		}
		isBorrower := func(loan string) bool { return strings.HasPrefix(loan, name) && s.isLive(loan) }
		if lastUse := disk.Modified(dir); !lastUse.IsZero() { // or else it is being replaced or removed
			mirrors = append(mirrors, shelf.Item{
				Shelf: s.shelf(), Dir: dir, Kind: "mirror", Name: cmp.Or(m.Name, name), Guard: shelf.Key(family),
				Size: disk.Size(dir), Linked: m.linkedBytes(dir), LastUse: lastUse,
				InUse: slices.ContainsFunc(loans, isBorrower),
			})
		}
	}
	return mirrors, err
}

// linkedBytes is the size of the packs that clones have hard links to.
func (m manifest) linkedBytes(mirror string) (size int64) {
	for _, f := range m.Files {
		if !m.History.has(f.Path) {
			continue
		}
		if info, err := os.Lstat(f.in(mirror)); err == nil && disk.HasOtherNames(info) {
			size += info.Size()
		}
	}
	return size
}

// isLive is also true of a loan whose lock cannot be looked at.
func (s Store) isLive(loan string) bool {
	held, _ := shelf.IsHeld(s.path(loansDir, loan, loanLock))
	return held
}

// Sweep removes the loans of killed clones and fetches, which it returns, and the locks of
// sources that have no mirror. It never waits. With dryRun it only lists the loans.
func (s Store) Sweep(ctx context.Context, dryRun bool) (swept []shelf.Item, err error) {
	mirrors, mirrorsErr := disk.List(s.Dir)
	turns, turnsErr := disk.List(s.path(turnsDir))
	loans, loansErr := disk.List(s.path(loansDir))
	if err := errors.Join(mirrorsErr, turnsErr, loansErr); err != nil {
		return nil, err
	}
	// The trash is no family's.
	_, err = s.shelf().Sweep(ctx, dryRun, func(string) (keep bool, _ error) { return true, nil })
	withMirror, withLoan := familiesOf(mirrors), familiesOf(loans)
	for _, family := range slices.Sorted(maps.Keys(familiesOf(slices.Concat(turns, loans)))) {
		hasMirror := withMirror[family]
		if hasMirror && !withLoan[family] {
			continue
		}
		err = errors.Join(err, s.shelf().IfFree(ctx, shelf.Key(family), func(turn *lockfile.Lock) error {
			found, err := s.sweepFamily(ctx, family, dryRun)
			if swept = append(swept, found...); err != nil || dryRun || hasMirror {
				return err
			}
			return turn.Remove()
		}))
	}
	return swept, err
}

func familiesOf(names []string) map[string]bool {
	families := map[string]bool{}
	for _, name := range names {
		if family := familyPrefix.FindString(name); family != "" {
			families[family] = true
		}
	}
	return families
}

// sweepFamily needs the family's turn. A new loan takes its lock under that, and until then looks dead.
func (s Store) sweepFamily(ctx context.Context, family string, dryRun bool) ([]shelf.Item, error) {
	return s.shelf().Sweep(ctx, dryRun, func(loan string) (keep bool, _ error) {
		return !strings.HasPrefix(loan, family) || s.isLive(loan), nil
	})
}
