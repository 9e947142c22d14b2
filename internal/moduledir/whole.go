package moduledir

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// isWholeAfterStop judges a module that has changed since the marker was written. The stopped
// run may have done that, or anyone since: a plain init leaves our marker alone, and people
// then edit and apply what it has installed. Fetching such a module again could move it.
//
// isNew says that its record is younger than the marker, so that a tool got to its end.
func (in *Install) isWholeAfterStop(ctx context.Context, key string, before marker, isNew bool) bool {
	wasOurs := before.written.IsZero() && !before.earlier // we have just seen the stop
	initSince := !wasOurs && modified(in.path(manifestFile)).After(before.written)
	if !isNew && !initSince || !in.looksFinished(key) {
		return false
	}
	return wasOurs || before.earlier || !in.lostContent(ctx, in.path(key))
}

// looksFinished reports that the module was there when the tool last wrote its records, and is
// not the empty shell of a clone.
func (in *Install) looksFinished(key string) bool {
	dir, hasFiles := in.path(key), false
	checkouts := walk(dir, func(_ string, entry fs.DirEntry) { hasFiles = hasFiles || !entry.IsDir() })
	_, err := os.Lstat(filepath.Join(dir, ".git", "index")) // git writes it last
	halfCloned := slices.Contains(checkouts, dir) && errors.Is(err, fs.ErrNotExist)
	// An added file changes the one time, and a copy of the workspace the other.
	recorded := modified(in.path(manifestFile))
	isYounger := stampOf(dir).Born.After(recorded) && modified(dir).After(recorded)
	return hasFiles && !halfCloned && !isYounger
}

// lostContent looks for what a power cut leaves of files that were not flushed: their names
// alone. Only git can tell that from a file which is meant to be empty.
func (in *Install) lostContent(ctx context.Context, dir string) (lost bool) {
	checkouts := walk(dir, func(_ string, entry fs.DirEntry) {
		info, err := entry.Info()
		lost = lost || err == nil && info.Mode().IsRegular() && info.Size() == 0
	})
	if slices.Contains(checkouts, dir) {
		return in.compareWithIndex(ctx, checkouts, true) != nil
	}
	return lost
}

// modified is zero for what is not there.
func modified(path string) time.Time {
	info, err := os.Lstat(path)
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}
