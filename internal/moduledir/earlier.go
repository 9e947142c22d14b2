package moduledir

import (
	"github.com/procsafe/procsafe/internal/disk"
)

// runningFile is what earlier releases left from the start of an init until its success. It
// says nothing of the modules, and also stayed after a mere failure.
const runningFile = ".procsafe-running"

// checkRunningFile refuses only for a module that the tool has not finished.
func (d dataDir) checkRunningFile() error {
	if !disk.Exists(d.path(runningFile)) {
		return nil
	}
	found, _ := d.readManifest() // the tool reports it
	for _, rec := range found.Modules {
		if rec.hasDirectory() && isDir(d.path(rec.Key)) && isHollow(d.path(rec.Key)) {
			return ErrUnfinished
		}
	}
	return nil
}
