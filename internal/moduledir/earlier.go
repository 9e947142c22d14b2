package moduledir

import (
	"github.com/procsafe/procsafe/internal/disk"

	"io/fs"
	"os"
)

// runningFile is what earlier releases left from the start of an init until its success. It
// says nothing of the modules, and also stayed after a mere failure.
const runningFile = ".procsafe-running"

func (in *Install) readRunningFile() (marker, error) {
	if _, err := os.Lstat(in.path(runningFile)); err != nil {
		return marker{}, fs.ErrNotExist
	}
	return marker{Boot: bootID()}, nil
}

// checkRunningFile refuses only for a module that the tool has not finished.
func (in *Install) checkRunningFile() error {
	if _, err := in.readRunningFile(); err != nil {
		return nil
	}
	found, _ := in.readManifest() // the tool reports it
	for _, rec := range found.Modules {
		if rec.hasDirectory() && isDir(in.path(rec.Key)) && isHollow(in.path(rec.Key)) {
			return ErrUnfinished
		}
	}
	return nil
}

func (in *Install) removeRunningFile() error {
	if err := os.Remove(in.path(runningFile)); !disk.IsAbsent(err) {
		return err
	}
	return nil
}
