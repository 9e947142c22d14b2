package moduledir

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/internal/tf/hcl"
)

// backUp links a module's files aside, since an upgrade deletes each before it has the new one.
func (in *Install) backUp(key string) bool {
	partial, backup := in.path(backupDir, ".partial"), in.path(backupDir, key)
	defer os.RemoveAll(partial)
	return errors.Join(os.RemoveAll(partial), os.RemoveAll(backup), os.MkdirAll(in.path(backupDir), 0o777)) == nil &&
		linkTree(in.path(key), partial) == nil && os.Rename(partial, backup) == nil &&
		errors.Join(disk.FlushDir(in.path(backupDir)), disk.FlushDir(in.path(""))) == nil
}

// mayUndo reports that this call's backups make the workspace exactly what it was, and that the
// next init would not change a part of it. A release can move a resource from one module to
// another, so a mix of old and new ones could destroy it.
func (in *Install) mayUndo(before marker, findings []finding) bool {
	var lost []string
	for _, f := range findings {
		if f.verdict == broken && f.backedUp && !f.hasNewRecord() {
			lost = append(lost, f.Key)
		} else if f.verdict > refetched || f.hasNewRecord() {
			return false
		}
	}
	return len(lost) > 0 && !slices.ContainsFunc(in.pending(before.records(), lost), func(key string) bool {
		return !slices.Equal(lost, []string{key})
	})
}

var configFile = regexp.MustCompile(`^[^.].*\.(tf|tofu)(\.json)?$`)

// pending returns the modules that an init might install once the lost ones are back: all but
// those whose block says just what their record says. To err here only forgoes an undo.
func (in *Install) pending(records []record, lost []string) (keys []string) {
	for _, caller := range records {
		dir := caller.Dir
		if !filepath.IsAbs(dir) {
			dir = filepath.Join(in.inv.Dir, dir)
		}
		for _, key := range lost {
			if rest, ok := strings.CutPrefix(dir+string(filepath.Separator), in.path(key)+string(filepath.Separator)); ok {
				dir = in.path(backupDir, key, rest)
			}
		}
		entries, err := os.ReadDir(dir)
		if err != nil {
			keys = append(keys, caller.Key)
		}
		for _, entry := range entries {
			if !configFile.MatchString(entry.Name()) {
				continue
			}
			text, err := disk.ReadLimited(filepath.Join(dir, entry.Name()), sizeLimit)
			if err != nil || strings.HasSuffix(entry.Name(), ".json") && strings.Contains(string(text), `"module"`) {
				keys = append(keys, "") // whichever it calls
			}
			blocks, _ := hcl.File(string(text)).Items()
			for _, block := range blocks {
				if block.Name != "module" || len(block.Labels) == 0 {
					continue
				}
				key := strings.TrimPrefix(caller.Key+"."+block.Labels[0], ".")
				if !slices.ContainsFunc(records, func(rec record) bool { return rec.Key == key && rec.isWordedAs(block) }) {
					keys = append(keys, key)
				}
			}
		}
	}
	return keys
}

func (r record) isWordedAs(block hcl.Item) bool {
	items, _ := block.Value.Items()
	return !slices.ContainsFunc(items, func(item hcl.Item) bool {
		value, _ := item.Value.Literal()
		_, hostless, _ := strings.Cut(r.Source, "/") // the tool adds the default registry
		return item.Name == "version" && value != r.Version ||
			item.Name == "source" && value != r.Source && (r.Version == "" || value != hostless)
	})
}

// dropBackups keeps those whose modules are still to be fetched, unless all is installed.
func (in *Install) dropBackups(records []record, all bool) {
	entries, _ := os.ReadDir(in.path(backupDir))
	for _, entry := range entries {
		key := entry.Name()
		if all || disk.Exists(in.path(key)) && slices.ContainsFunc(records, func(rec record) bool { return rec.Key == key }) {
			_ = os.RemoveAll(in.path(backupDir, key)) // what stays costs only room
		}
	}
	_ = os.Remove(in.path(backupDir))
}
