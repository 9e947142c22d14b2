package moduledir

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/internal/tf"
)

// backUp links a module's files aside, since an upgrade deletes each before it has the new one.
func (d dataDir) backUp(key string) error {
	partial, backup := d.path(backupDir, ".partial"), d.path(backupDir, key)
	defer os.RemoveAll(partial)
	err := errors.Join(os.RemoveAll(partial), os.RemoveAll(backup), os.MkdirAll(d.path(backupDir), 0o777))
	if err == nil {
		err = disk.CopyTree(d.path(key), partial, linkOrCopy)
	}
	if err != nil {
		return err
	}
	return errors.Join(os.Rename(partial, backup), disk.FlushDir(d.path(backupDir)), disk.FlushDir(d.path("")))
}

// mayUndo reports that this call's backups make the workspace exactly what it was, and that the
// next init would not change a part of it. A release can move a resource from one module to
// another, so a mix of old and new ones could destroy it.
func (d dataDir) mayUndo(before marker, findings []finding) bool {
	var lost []string
	for _, f := range findings {
		if f.verdict == broken && f.backedUp && !f.hasNewRecord() {
			lost = append(lost, f.Key)
		} else if f.verdict > refetched || f.hasNewRecord() {
			return false
		}
	}
	return len(lost) > 0 && !slices.ContainsFunc(d.pending(before.records(), lost), func(key string) bool {
		return !slices.Equal(lost, []string{key})
	})
}

// pending returns the modules that an init might install once the lost ones are back: all but
// those whose block says just what their record says. To err here only forgoes an undo.
func (d dataDir) pending(records []record, lost []string) (keys []string) {
	for _, caller := range records {
		dir := caller.Dir
		if !filepath.IsAbs(dir) {
			dir = filepath.Join(d.inv.Dir, dir)
		}
		for _, key := range lost {
			if rest, ok := strings.CutPrefix(dir+string(filepath.Separator), d.path(key)+string(filepath.Separator)); ok {
				dir = d.path(backupDir, key, rest)
			}
		}
		keys = append(keys, changedCalls(dir, caller.Key, records)...)
	}
	return keys
}

// changedCalls returns the keys of the modules that the one in dir calls otherwise than their
// records say. "" stands for whichever a file calls that cannot be read.
func changedCalls(dir, caller string, records []record) (keys []string) {
	if !disk.IsDir(dir) {
		return []string{caller}
	}
	unread := tf.ReadModule(context.Background(), dir, map[string]int{"module": 1}, func(block tf.Block) {
		key := strings.TrimPrefix(caller+"."+block.Labels[0], ".")
		if !slices.ContainsFunc(records, func(rec record) bool { return rec.Key == key && rec.isWordedAs(block) }) {
			keys = append(keys, key)
		}
	})
	if len(unread) > 0 {
		keys = append(keys, "")
	}
	return keys
}

func (r record) isWordedAs(block tf.Block) bool {
	source, version := block.Get("source").String(), block.Get("version").String()
	_, hostless, _ := strings.Cut(r.Source, "/") // the tool adds the default registry
	sameSource := source == r.Source || r.Version != "" && source == hostless
	return sameSource && (version == "" || version == r.Version)
}

// dropBackups keeps those whose modules are still to be fetched, unless all is installed.
func (d dataDir) dropBackups(records []record, all bool) {
	for _, key := range disk.Names(d.path(backupDir)) {
		isRecorded := slices.ContainsFunc(records, func(rec record) bool { return rec.Key == key })
		if all || isRecorded && disk.Exists(d.path(key)) {
			_ = os.RemoveAll(d.path(backupDir, key)) // what stays costs only room
		}
	}
	_ = os.Remove(d.path(backupDir))
}
