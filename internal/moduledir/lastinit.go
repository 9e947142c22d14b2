package moduledir

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/internal/tf"
)

// LastInitPath is that of the record by which package cachedir skips an unchanged init.
// [Install.Begin] removes it, since the run may undo what it says.
func LastInitPath(inv tf.Invocation) string { return filepath.Join(inv.DataDir, ".procsafe-last-init") }

// SkippedInitPath is that of a note that the recorded init has been skipped, by which package tfrun words its
// errors. It is no part of the record: a skip holds no lock, and must not bring back one that was just removed.
func SkippedInitPath(inv tf.Invocation) string { return LastInitPath(inv) + ".skipped" }

// ForgetLastInit makes the next init run, and reports whether it might have been skipped.
func ForgetLastInit(inv tf.Invocation) (forgot bool, err error) {
	path := LastInitPath(inv)
	if found, err := disk.Present(path); !found {
		return false, err
	}
	return true, disk.Remove(path)
}

// A Module is one that modules.json has.
type Module struct {
	Name    string // its whole record
	Dir     string // absolute
	Package string // the directory that was installed for it, if there is one
}

// List returns the modules in a fixed order, which modules.json lacks.
func List(inv tf.Invocation) (modules []Module, err error) {
	d := dataDir{inv}
	found, err := d.readManifest()
	for _, rec := range found.Modules {
		module := Module{Name: fmt.Sprintf("%q", rec), Dir: tf.Resolve(inv.Dir, rec.Dir)}
		if rec.hasDirectory() && disk.Exists(d.path(rec.Key)) {
			module.Package = d.path(rec.Key)
		}
		modules = append(modules, module)
	}
	slices.SortFunc(modules, func(a, b Module) int { return cmp.Compare(a.Name, b.Name) })
	return modules, err
}
