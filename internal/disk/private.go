package disk

import (
	"io/fs"
	"os"
	"slices"
)

// IsExposed reports whether path is this user's and others have access, although it
// was not made for them: it is neither shared nor writable by all.
func IsExposed(path string) bool {
	info, err := os.Stat(path)
	return err == nil && isOwner(info) && info.Mode()&0o077 != 0 && info.Mode()&0o002 == 0 && !IsShared(path) && !IsShared(Parent(path))
}

// MakePrivate takes from other users their access to path, if it [IsExposed]. A volume
// that is read-only, or has no modes, stays as it is.
func MakePrivate(path string) {
	if info, err := os.Stat(path); err == nil && IsExposed(path) {
		_ = os.Chmod(path, info.Mode()&^0o077)
	}
}

// HasOthersFiles reports whether another user has created something in dir.
func HasOthersFiles(dir string) bool {
	entries, _ := os.ReadDir(dir) // a missing one has none
	return slices.ContainsFunc(entries, func(entry fs.DirEntry) bool {
		info, err := entry.Info()
		return err == nil && !isOwner(info)
	})
}
