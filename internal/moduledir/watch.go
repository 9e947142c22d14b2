package moduledir

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/procsafe/procsafe/internal/disk"
)

// Two signs show what a tool has done since a run began. Unlike times and inodes, they survive
// an edit and a copy of the workspace. The sentinel is an empty directory, since fileset and git status
// would show a file. One more lies beside the modules, to show a copy that has dropped empty directories.
const (
	sentinel = ".procsafe-intact" // in each module; the tool deletes a directory before it writes there
	padding  = " \t\n"            // after the text of modules.json; the tool rewrites that when it has finished
)

// watch puts the sentinels on the disk. Before an upgrade, it also backs the modules up.
func (d dataDir) watch(ctx context.Context, records []record) (modules []module, err error) {
	var dirs []string
	for _, rec := range records {
		m, dir := module{record: rec, Watched: true}, d.path(rec.Key)
		m.backedUp = rec.hasDirectory() && upgrades(d.inv) && disk.Exists(dir) && d.backUp(rec.Key) == nil
		if rec.hasDirectory() && isDir(dir) {
			if m.backedUp {
				m.First = firstFiles(dir, "", 2)
			}
			m.Watched = os.MkdirAll(d.path(rec.Key, sentinel), 0o777) == nil
			dirs = append(dirs, dir)
		}
		modules = append(modules, m)
	}
	if slices.ContainsFunc(records, record.hasDirectory) && os.MkdirAll(d.path(sentinel), 0o777) == nil {
		dirs = append(dirs, d.path(""))
	}
	return modules, disk.Flush(ctx, dirs)
}

// firstFiles returns up to n files below dir, in the order in which the tool deletes them.
func firstFiles(dir, sub string, n int) (names []string) {
	file, err := os.Open(filepath.Join(dir, sub))
	if err != nil {
		return nil
	}
	defer file.Close()
	entries, _ := file.ReadDir(-1) // not sorted
	for _, entry := range entries {
		if name := filepath.Join(sub, entry.Name()); len(names) == n {
			break
		} else if entry.IsDir() {
			names = append(names, firstFiles(dir, name, n-len(names))...)
		} else {
			names = append(names, name)
		}
	}
	return names
}

// isIntact reports that no tool has begun to delete the module. The sentinel need not be the
// first file to go, and a single missing file is more likely a person's doing.
func (d dataDir) isIntact(m module) bool {
	has := func(name string) bool { return disk.Exists(d.path(m.Key, name)) }
	return m.Watched && has(sentinel) && (len(m.First) < 2 || slices.ContainsFunc(m.First, has))
}

// pad adds or removes the padding. Without it, a module that only looks whole is trusted.
func (d dataDir) pad(add bool) {
	text, err := disk.ReadLimited(d.path(manifestFile), sizeLimit)
	if err != nil || bytes.HasSuffix(text, []byte(padding)) == add {
		return
	} else if !add {
		_ = os.Truncate(d.path(manifestFile), int64(len(text)-len(padding)))
	} else if file, err := os.OpenFile(d.path(manifestFile), os.O_WRONLY|os.O_APPEND, 0); err == nil {
		_, err = file.WriteString(padding)
		_ = errors.Join(err, file.Close())
	}
}

// unwatch comes after the marker has gone, since until then a missing sign is evidence.
func (d dataDir) unwatch(before marker) {
	for _, m := range before.Modules {
		if m.hasDirectory() && isDir(d.path(m.Key)) {
			_ = os.Remove(d.path(m.Key, sentinel)) // or the next run does
		}
	}
	_ = os.Remove(d.path(sentinel)) // likewise
	d.pad(false)
}
