package moduledir

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/procsafe/procsafe/internal/atomicfile"
	"github.com/procsafe/procsafe/internal/durable"
)

// No module's key starts with a dot.
const (
	backupDir = ".procsafe-backup" // the old copy of a module, until the new one is there
	asideDir  = ".procsafe-aside"  // what may be incomplete, and may hold someone's work; never removed
)

// backUp links aside the files of the modules at risk, since the tool deletes each before it has
// the new one. The modules themselves stay, so that a kill leaves no less than the plain tool's would.
func (in *Install) backUp(before marker) {
	if !before.risksAny() {
		return
	}
	partial := in.path(backupDir, ".partial")
	for _, m := range before.Modules {
		if !m.AtRisk || !m.Present {
			continue
		}
		backup := in.path(backupDir, m.Key)
		err := errors.Join(os.RemoveAll(partial), os.RemoveAll(backup), os.MkdirAll(in.path(backupDir), 0o777))
		if err != nil || linkTree(in.path(m.Key), partial) != nil || os.Rename(partial, backup) != nil {
			_ = os.RemoveAll(partial) // it is left to the tool
		}
	}
	_ = errors.Join(atomicfile.SyncDir(in.path(backupDir)), atomicfile.SyncDir(in.path("")))
}

// settle leaves in place only modules that are whole and on the disk. Any other gets its old
// copy back, or is left without a directory: every tool then refuses to plan, and its next init
// fetches the module. It can be killed at any point, and repeated.
func (in *Install) settle(ctx context.Context, before marker, outcome Outcome) (changed bool, err error) {
	found, err := in.readManifest()
	torn := errors.Is(err, errTorn)
	if torn && outcome != Stopped {
		return false, nil // it was so before, and the tool has said what it thinks of that
	} else if err != nil && !torn {
		return false, err
	}
	records := found.Modules
	if torn {
		records = before.withLost(nil)
	}
	findings, unwritten := in.survey(ctx, records, ending{before, outcome, !torn && !found.Pending})
	if ctx.Err() != nil {
		return false, ctx.Err()
	}

	var written []string
	for _, f := range findings {
		dir := in.path(f.key)
		if f.verdict == thinned || f.verdict == broken || f.verdict == doubtful {
			if err := in.clear(f, before.seen); err != nil {
				return false, err
			}
			if f.mayGoBack(findings) && os.Rename(in.path(backupDir, f.key), dir) == nil {
				records = before.withLost(records)
			}
		}
		if changed = changed || f.verdict != untouched; f.verdict != untouched {
			walk(dir, func(path string, _ fs.DirEntry) { written = append(written, path) })
		}
	}
	if len(records) > 0 || changed {
		// The tool rewrites modules.json in place, even if nothing has changed.
		if err := durable.Flush(ctx, append(written, in.path(""), in.path(manifestFile))); err != nil {
			return false, err
		}
	}
	if torn || found.Pending || len(records) != len(found.Modules) {
		if err := in.writeManifest(manifest{Modules: records}); err != nil && !isAbsent(err) {
			return false, err
		}
		changed = true
	}
	in.dropBackups(outcome == Succeeded && unwritten == nil && in.inv.Bool("get", true))
	return changed, unwritten
}

// survey judges each module that has a record, or had one. The tool itself clears any other directory.
func (in *Install) survey(ctx context.Context, records []record, end ending) (findings []finding, unwritten error) {
	was := map[string]module{}
	for _, m := range end.Modules {
		was[m.Key] = m
	}
	for i, rec := range end.withLost(records) {
		if !rec.hasDirectory() {
			continue
		}
		f := finding{key: rec.Key, before: was[rec.Key]}
		if i < len(records) {
			f.now = rec
		}
		f.verdict = in.judge(ctx, f, end)
		if f.verdict == replaced && end.outcome != Stopped && in.isUnwritten(ctx, in.path(f.key)) {
			f.verdict, unwritten = broken, fmt.Errorf("module %s: %w", f.key, errUnwritten)
		}
		findings = append(findings, f)
	}
	return findings, unwritten
}

// withLost appends the earlier records whose keys are gone. OpenTofu drops that of a module which
// it fails to fetch, and those of the modules that it calls.
func (m marker) withLost(records []record) []record {
	keys := map[string]bool{}
	for _, rec := range records {
		keys[rec.Key] = true
	}
	records = slices.Clip(records)
	for _, old := range m.Modules {
		if !keys[old.Key] {
			records = append(records, old.record)
		}
	}
	return records
}

// clear takes a module's directory out of the tool's sight. It deletes only a shell with no
// files, or what the tool that has just ended has left of its own work.
func (in *Install) clear(f finding, seen bool) error {
	key, dir := f.key, in.path(f.key)
	hasFiles := false
	walk(dir, func(_ string, entry fs.DirEntry) { hasFiles = hasFiles || !entry.IsDir() })
	if !hasFiles || seen && (!f.before.Present || exists(in.path(backupDir, key))) {
		// A kill must not leave half of it under its name.
		gone := in.path(backupDir, ".partial")
		if !exists(dir) || errors.Join(os.RemoveAll(gone), os.MkdirAll(in.path(backupDir), 0o777), os.Rename(dir, gone)) == nil {
			return os.RemoveAll(gone)
		}
		return os.RemoveAll(dir) // the disk is full
	}
	aside := in.path(asideDir, key)
	for n := 2; exists(aside); n++ {
		aside = in.path(asideDir, fmt.Sprint(key, "~", n))
	}
	if err := errors.Join(os.MkdirAll(in.path(asideDir), 0o777), os.Rename(dir, aside)); err != nil {
		return err
	}
	in.setAside = append(in.setAside, aside)
	return nil
}

// dropBackups keeps those whose modules are still to be fetched, unless all is installed.
func (in *Install) dropBackups(all bool) {
	entries, _ := os.ReadDir(in.path(backupDir))
	for _, entry := range entries {
		if all || exists(in.path(entry.Name())) {
			_ = os.RemoveAll(in.path(backupDir, entry.Name())) // what stays costs only room
		}
	}
	_ = os.Remove(in.path(backupDir))
}
