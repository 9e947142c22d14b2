package moduledir

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/procsafe/procsafe/internal/atomicfile"
	"github.com/procsafe/procsafe/internal/durable"
)

// No module's key starts with a dot.
const (
	asideDir   = ".procsafe-aside"   // links to whole modules, during an upgrade
	suspectDir = ".procsafe-suspect" // what a stopped run may have written, until it is replaced
)

// backUp links the modules' files aside, since an upgrade deletes each module before it has the
// new one. The modules themselves stay, so that a kill leaves no less than the plain tool's would.
// One that cannot be linked is left to the tool.
func (in *Install) backUp(before marker) {
	_ = os.RemoveAll(in.path(asideDir))
	partial := in.path(asideDir, ".partial")
	for _, old := range before.Modules {
		if old.Files == (files{}) || os.MkdirAll(in.path(asideDir), 0o777) != nil {
			continue
		}
		if linkTree(in.path(old.Key), partial) != nil || os.Rename(partial, in.path(asideDir, old.Key)) != nil {
			_ = os.RemoveAll(partial)
		}
	}
	_ = errors.Join(atomicfile.SyncDir(in.path(asideDir)), atomicfile.SyncDir(in.path("")))
}

func linkTree(from, to string) error {
	return filepath.WalkDir(from, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		target := to + path[len(from):]
		switch info, err := entry.Info(); {
		case err != nil:
			return err
		case entry.IsDir():
			return os.Mkdir(target, info.Mode().Perm()|0o700)
		case entry.Type() == fs.ModeSymlink:
			destination, err := os.Readlink(path)
			return cmp.Or(err, os.Symlink(destination, target))
		}
		return os.Link(path, target)
	})
}

// settle leaves in place only modules that are whole and on the disk, and undoes
// an upgrade that has broken off. It can be killed at any point, and repeated.
func (in *Install) settle(ctx context.Context, before marker, outcome Outcome) (changed bool, err error) {
	records, err := in.readManifest()
	torn := errors.Is(err, errTorn)
	if torn && outcome != Stopped {
		return false, nil // it was so before, and the tool has said what it thinks of that
	} else if err != nil && !torn {
		return false, err
	}
	kept, written, unwritten, err := in.sift(ctx, records, before, outcome)
	if err != nil {
		return false, err
	}
	// What another init has done since is not ours to undo.
	undoes := before.Upgrade && outcome != Succeeded && (before.seen || torn || !in.recordedSince(before)) && in.lostAny(before, kept)
	if undoes {
		if err := in.restore(before); err != nil {
			return false, err
		}
	}
	if undoes || torn {
		kept = in.stillTrue(before)
	}
	rewrite := torn || !slices.Equal(kept, records)
	if changed = rewrite || undoes || len(written) > 0; len(records) > 0 || changed {
		// The tool rewrites modules.json in place, even if nothing has changed.
		if err := durable.Flush(ctx, append(written, in.path(""), in.path(manifestFile))); err != nil {
			return false, err
		}
	}
	if rewrite {
		if err := in.writeManifest(kept); err != nil && !isAbsent(err) {
			return false, err
		}
	}
	if before.Upgrade {
		_ = os.RemoveAll(in.path(asideDir)) // what stays costs only room
	}
	if outcome == Succeeded && unwritten == nil && in.inv.Bool("get", true) {
		_ = os.RemoveAll(in.path(suspectDir))
	}
	return changed, unwritten
}

// sift moves away each module that may not be whole, so that the tool fetches it again. It
// returns the records that can stay, and the paths that are not yet known to be on the disk.
func (in *Install) sift(ctx context.Context, records []record, before marker, outcome Outcome) (
	kept []record, written []string, unwritten, err error,
) {
	was := map[record]files{}
	for _, old := range before.Modules {
		was[old.record] = old.Files
	}
	for _, rec := range records {
		dir := in.path(rec.Key)
		old, wasRecorded := was[rec]
		// Only a stop leaves a directory half deleted, so a warm init need not read the files twice.
		untouched := wasRecorded && (outcome != Stopped && old.sameDirectory(dir) || old.untouched(dir))
		if _, missing := os.Lstat(dir); !rec.hasDirectory() || missing != nil || untouched {
			kept = append(kept, rec) // the tool notices a missing directory by itself
			continue
		}
		var paths []string
		checkouts := walk(dir, func(path string, _ fs.DirEntry) { paths = append(paths, path) })
		var whole bool
		if outcome == Stopped {
			whole = in.isWholeAfterStop(ctx, rec.Key, before, !wasRecorded && !before.torn)
		} else if err := in.compareWithIndex(ctx, checkouts, false); errors.Is(err, errUnwritten) {
			unwritten = fmt.Errorf("module %s: %w", rec.Key, err)
		} else {
			// If the tool fails to fetch a missing module, its record stays, with any remains.
			_, noSuspect := os.Lstat(in.path(suspectDir, rec.Key))
			whole = outcome == Succeeded || !wasRecorded || noSuspect != nil
		}
		if ctx.Err() != nil {
			return nil, nil, nil, ctx.Err()
		}
		if whole {
			kept, written = append(kept, rec), append(written, paths...)
		} else if in.moveSuspect(rec.Key) == nil {
			// Without the record, the tool would also replace the modules that this one calls.
			kept, written = append(kept, rec), append(written, in.path(suspectDir))
		}
	}
	return kept, written, unwritten, nil
}

// moveSuspect keeps the first copy, which may hold someone's work.
func (in *Install) moveSuspect(key string) error {
	if _, err := os.Lstat(in.path(suspectDir, key)); err == nil {
		return os.RemoveAll(in.path(key))
	}
	if err := os.MkdirAll(in.path(suspectDir), 0o777); err != nil {
		return err
	}
	return os.Rename(in.path(key), in.path(suspectDir, key))
}

// lostAny reports a module that was there before, and now has no whole copy in its place.
func (in *Install) lostAny(before marker, kept []record) bool {
	recorded := map[string]bool{}
	for _, rec := range kept {
		recorded[rec.Key] = true
	}
	return slices.ContainsFunc(before.Modules, func(old module) bool {
		_, missing := os.Lstat(in.path(old.Key))
		return old.Files != (files{}) && !old.Files.untouched(in.path(old.Key)) && (missing != nil || !recorded[old.Key])
	})
}

// restore puts back every module that the upgrade has touched. A release can move a resource
// from one module to another, so a mix of old and new ones could destroy it.
func (in *Install) restore(before marker) error {
	for _, old := range before.Modules {
		dir, aside := in.path(old.Key), in.path(asideDir, old.Key)
		if _, err := os.Lstat(aside); err == nil && old.hasDirectory() && !old.Files.untouched(dir) {
			if err := errors.Join(os.RemoveAll(dir), os.Rename(aside, dir)); err != nil {
				return err
			}
		}
	}
	return nil
}

// stillTrue returns the earlier records of the modules that are as they were.
func (in *Install) stillTrue(before marker) (records []record) {
	for _, old := range before.Modules {
		if !old.hasDirectory() || old.Files.untouched(in.path(old.Key)) {
			records = append(records, old.record)
		}
	}
	return records
}
