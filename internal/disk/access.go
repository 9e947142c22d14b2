package disk

import (
	"errors"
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

// MkdirAllForWriters creates path and its parents, and opens each new one to all who may write
// to the directory above it, whatever the umask. Otherwise the first user of a lock would shut
// the others out. They could replace it anyway.
func MkdirAllForWriters(path string) error {
	return mkdirEach(path, func(dir string) error {
		if err := Mkdir(dir, 0o777); err != nil {
			return err
		}
		if created, err := os.OpenFile(dir, os.O_RDONLY|noFollow, 0); err == nil {
			shareWithWriters(created)
			_ = created.Close() // nothing was written
		}
		return nil
	})
}

// CreateForWriters is [MkdirAllForWriters] for one empty file. One that exists stays as it is.
func CreateForWriters(path string) error {
	created, err := OpenFile(path, os.O_RDONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if errors.Is(err, fs.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	shareWithWriters(created)
	return created.Close()
}
