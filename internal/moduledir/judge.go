package moduledir

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
)

// A verdict is what a run has done to one module.
type verdict int

const (
	untouched verdict = iota
	refetched         // whole, and with the same files as before
	replaced          // whole, and different or new
	thinned           // the old copy, less some files: the tool had begun to delete it, or a person has
	broken            // deleted, or plainly half written
	doubtful          // it may be whole, but nothing shows that it is what its record says
)

// A finding is one module after a run.
type finding struct {
	before module // zero if it had no record
	now    record // zero if it has none
	key    string
	verdict
}

// An ending is what is known of a run as a whole.
type ending struct {
	marker
	outcome  Outcome
	recorded bool // a tool has got to the end of the modules since: this one, or a plain init after a kill
}

// judge goes by the files alone. Unless the end was seen, anyone may have run a plain init,
// edited a module or copied the workspace since.
func (in *Install) judge(ctx context.Context, f finding, end ending) verdict {
	dir, backup := in.path(f.key), in.path(backupDir, f.key)
	isNewRecord := f.now != f.before.record && f.now != record{}
	if !f.before.AtRisk && !isNewRecord {
		// In case the tool read another configuration than we did.
		if end.outcome == Stopped && f.before.Present && exists(dir) && isHollow(dir) {
			return broken
		}
		return untouched
	}
	if !exists(dir) && !f.before.Present {
		return untouched // as a local module is
	}
	hasBackup := f.before.Present && exists(backup)
	var c comparison
	if hasBackup {
		c = compare(dir, backup)
	}
	same := hasBackup && !c.lacks && !c.adds
	switch {
	case !exists(dir) && isNewRecord:
		return replaced // by a local one
	case !exists(dir), end.outcome == Stopped && isHollow(dir) && (!same || !isHollow(backup)):
		return broken
	case c.shares && c.lacks:
		return thinned
	case c.shares:
		return untouched
	case !end.earlier && end.Boot != bootID() && in.lostContent(ctx, dir):
		return doubtful
	case same:
		return refetched
	case f.now == record{}:
		return broken // the tool has given up on it
	case isNewRecord, end.outcome == Succeeded:
		return replaced
	case end.seen && end.recorded:
		// If the tool fails to fetch a missing module, its record stays, with any remains.
		isOwedClone := !f.before.Present && exists(backup) && exists(filepath.Join(dir, ".git"))
		if isOwedClone && !in.isFinishedClone(ctx, f.now) {
			return doubtful
		}
		return replaced
	case f.before.Outdated:
		return doubtful // if the configuration went back, the tool would take it for the old one
	case end.recorded, in.isFinishedClone(ctx, f.now):
		return replaced
	case hasBackup && !c.adds:
		return broken // half deleted
	}
	return doubtful
}

// lostContent looks for what a power cut leaves of files that were not flushed: their names
// alone. Only git can tell that from a file which is meant to be empty.
func (in *Install) lostContent(ctx context.Context, dir string) bool {
	hasEmpty := false
	checkouts := walk(dir, func(_ string, entry fs.DirEntry) { hasEmpty = hasEmpty || isEmptyFile(entry) })
	if slices.Contains(checkouts, dir) {
		return in.compareWithIndex(ctx, checkouts, true) != nil
	}
	return hasEmpty
}

// isUnwritten reports a clone that git has left incomplete without saying so.
func (in *Install) isUnwritten(ctx context.Context, dir string) bool {
	return errors.Is(in.compareWithIndex(ctx, walk(dir, func(string, fs.DirEntry) {}), false), errUnwritten)
}

// mayGoBack reports that the old copy of a broken module still fits the others. A release can
// move a resource from one module to another, so a mix of old and new ones could destroy it.
func (f finding) mayGoBack(all []finding) bool {
	if f.verdict == thinned {
		return true // as if the tool had not reached it
	} else if f.verdict != broken || !f.before.Present || f.now != f.before.record && f.now != (record{}) {
		return false
	}
	return !slices.ContainsFunc(all, func(other finding) bool {
		hasMoved := (other.verdict == replaced || other.verdict == doubtful) && other.before.Key != ""
		return hasMoved || other.before.Outdated && !f.before.Outdated // the next init would move only the other
	})
}
