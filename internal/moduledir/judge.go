package moduledir

import (
	"github.com/procsafe/procsafe/internal/disk"

	"context"
	"errors"
	"slices"
)

// A verdict is what has become of one module since a run began, from the best to the worst.
type verdict int

const (
	untouched verdict = iota
	refetched         // whole, and with the files of its backup
	replaced          // whole, and different or new
	unproven          // written, and nothing shows that it is whole and what its record says
	broken            // gone, or plainly half written
	unwritten         // git could not write all of it, and has not said so
)

// A finding is one module after a run.
type finding struct {
	module        // as before the run; only the Key if it had no record
	now    record // zero if it has none
	verdict
}

func (f finding) hasNewRecord() bool { return f.now != f.record && f.now != record{} }

// survey judges each module that has a record, or had one. The tool itself clears any other directory.
func (d dataDir) survey(ctx context.Context, before marker, now manifest, outcome Outcome) (findings []finding) {
	for _, m := range before.Modules {
		findings = append(findings, finding{module: m})
	}
	for _, rec := range now.Modules {
		if i := slices.IndexFunc(findings, func(f finding) bool { return f.Key == rec.Key }); i >= 0 {
			findings[i].now = rec
		} else {
			findings = append(findings, finding{module: module{record: record{Key: rec.Key}}, now: rec})
		}
	}
	findings = slices.DeleteFunc(findings, func(f finding) bool { return !f.hasDirectory() })
	for i, f := range findings {
		findings[i].verdict = d.judge(ctx, f, outcome, !now.padded, before.Boot != bootID())
	}
	return findings
}

// judge goes by the files alone: after a kill, anyone may have run a plain init, edited a module
// or copied the workspace. With recorded, some tool has got to the end of the modules since.
func (d dataDir) judge(ctx context.Context, f finding, outcome Outcome, recorded, rebooted bool) verdict {
	dir, backup := d.path(f.Key), d.path(backupDir, f.Key)
	switch {
	case f.backedUp && !disk.Exists(dir) && !f.hasNewRecord():
		return broken
	case !isDir(dir), d.isIntact(f.module): // a local module has none, and a link is made in one step
		return untouched
	case f.Source != "" && !f.Watched && !isHollow(dir): // where no sentinel can be written, the tool cannot write either
		return untouched
	case outcome != Stopped && errors.Is(d.compareWithIndex(ctx, checkoutsIn(dir), false), errUnwritten):
		return unwritten
	case outcome == Succeeded:
		return replaced
	case isHollow(dir), rebooted && d.lostContent(ctx, dir):
		return broken
	case !f.Watched, f.hasNewRecord():
		return replaced
	case disk.Exists(backup) && digest(dir) == digest(backup):
		return refetched
	case f.now == record{}:
		return broken // the tool has given up on it
	}
	switch clone := d.judgeClone(ctx, f.now); {
	case clone == unproven && recorded:
		return replaced
	case clone == unproven && !f.backedUp && !disk.Exists(d.path(sentinel)) && !disk.Exists(d.path(f.Key, ".git")):
		// A copy has dropped every sentinel. Unlike a clone, an archive is rarely caught halfway.
		return untouched
	default:
		return clone
	}
}

// lostContent looks for what a power cut leaves of files that were not flushed: their names
// alone. Only git can tell that from a file which is meant to be empty.
func (d dataDir) lostContent(ctx context.Context, dir string) bool {
	if checkouts := checkoutsIn(dir); slices.Contains(checkouts, dir) {
		return d.compareWithIndex(ctx, checkouts, true) != nil
	}
	return hasFile(dir, isEmptyFile)
}
