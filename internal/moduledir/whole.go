package moduledir

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// isWholeAfterStop judges a module that has changed since the marker was written. The stopped
// run may have done that, or anyone since: a plain init leaves our marker alone, and people
// then edit and apply what it has installed. Fetching such a module again could move it.
//
// isNew says that its record is younger than the marker, so that a tool got to its end.
func (in *Install) isWholeAfterStop(ctx context.Context, key string, before marker, isNew bool) bool {
	if !isNew && !in.recordedSince(before) || isHollow(in.path(key)) {
		return false
	}
	mayBePowerCut := !before.earlier && before.Boot != bootID()
	return !mayBePowerCut || !in.lostContent(ctx, in.path(key))
}

// recordedSince reports that a tool has got to the end of the modules after the marker was written.
func (in *Install) recordedSince(before marker) bool {
	return modified(in.path(manifestFile)).After(before.Recorded)
}

// isHollow reports the shell that a stopped download or clone leaves.
func isHollow(dir string) bool {
	hasContent := false
	checkouts := walk(dir, func(_ string, entry fs.DirEntry) { hasContent = hasContent || !entry.IsDir() && !isEmptyFile(entry) })
	_, err := os.Lstat(filepath.Join(dir, ".git", "index")) // git writes it last
	return !hasContent || slices.Contains(checkouts, dir) && errors.Is(err, fs.ErrNotExist)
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

func isEmptyFile(entry fs.DirEntry) bool {
	info, err := entry.Info()
	return err == nil && info.Mode().IsRegular() && info.Size() == 0
}

// bootID is "" but on Linux.
func bootID() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id))
}

// modified is zero for what is not there.
func modified(path string) time.Time {
	info, err := os.Lstat(path)
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}
