package moduledir

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/procsafe/procsafe/internal/disk"
)

// No module's key starts with a dot.
const (
	backupDir = ".procsafe-backup" // the old copy of a module, until the new one is there
	asideDir  = ".procsafe-aside"  // what may be incomplete, and may hold someone's work; never removed
)

// settle leaves under a record only modules that are whole and on the disk. Any other gets its
// old copy back, or is left without a directory: every tool then refuses to plan, and its next
// init fetches that module and no other. It can be killed at any point, and repeated.
func (in *Install) settle(ctx context.Context, before marker, outcome Outcome) (changed bool, err error) {
	found, err := in.data.readManifest()
	torn := errors.Is(err, errTorn)
	if torn && (before.Torn || outcome == Succeeded) {
		return false, nil // the tool says what it thinks of that
	} else if torn {
		found = manifest{Modules: before.records(), padded: true}
	} else if err != nil {
		return false, err
	}
	findings := in.data.survey(ctx, before, found, outcome)
	if ctx.Err() != nil {
		return false, ctx.Err()
	}

	undo := outcome != Succeeded && in.data.mayUndo(before, findings)
	var written []string
	var incomplete error
	for _, f := range findings {
		if f.verdict == unwritten {
			incomplete = fmt.Errorf("module %s: %w", f.Key, errUnwritten)
		}
		if f.verdict >= unproven && (undo || f.now != record{}) {
			if err := in.clear(f); err != nil {
				return false, err
			}
		}
		if f.verdict != untouched {
			changed = true
			walk(in.data.path(f.Key), func(path string, _ fs.DirEntry) { written = append(written, path) })
		}
	}
	if len(found.Modules) > 0 || changed {
		// The tool rewrites modules.json in place, even if nothing has changed.
		if err := disk.Flush(ctx, append(written, in.data.path(""), in.data.path(manifestFile))); err != nil {
			return false, err
		}
	}
	if undo || torn {
		found.Modules, changed = before.records(), true // OpenTofu drops the record of what it fails to fetch
		for _, f := range findings {
			if undo && f.verdict == broken {
				_ = os.Rename(in.data.path(backupDir, f.Key), in.data.path(f.Key)) // or the next init fetches it
			}
		}
		if err := in.data.writeManifest(found); err != nil && !disk.IsAbsent(err) {
			return false, err
		}
	}
	in.data.dropBackups(found.Modules, outcome == Succeeded && incomplete == nil && in.data.inv.Bool("get", true))
	return changed, incomplete
}

// clear takes a module's directory out of the tool's sight. It deletes only a shell with no
// files, or a clone that has just filled the disk.
func (in *Install) clear(f finding) error {
	dir := in.data.path(f.Key)
	if f.verdict == unwritten {
		gone := in.data.path(".procsafe-gone") // a kill must not leave half of it under its name
		return errors.Join(os.RemoveAll(gone), os.Rename(dir, gone), os.RemoveAll(gone))
	} else if !hasFile(dir, func(fs.DirEntry) bool { return true }) {
		return os.RemoveAll(dir)
	}
	aside := in.data.path(asideDir, f.Key)
	for n := 2; disk.Exists(aside); n++ {
		aside = in.data.path(asideDir, fmt.Sprint(f.Key, "~", n))
	}
	if err := errors.Join(os.MkdirAll(in.data.path(asideDir), 0o777), os.Rename(dir, aside)); err != nil {
		return fmt.Errorf("module %s may be incomplete: make its directory writable, or remove it: %w", f.Key, err)
	}
	in.setAside = append(in.setAside, aside)
	return nil
}
