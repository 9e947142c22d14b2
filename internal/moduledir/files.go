package moduledir

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// files tell a module's directory from one that the tool has begun to replace. They are
// zero where there is no directory, as for a local module.
type files struct {
	Inode  uint64 `json:"inode"`
	Born   int64  `json:"born"` // 0 if the file system does not say
	Count  int    `json:"count"`
	Digest string `json:"digest"` // of names, sizes and times
	Newest int64  `json:"newest"` // of those times
}

func filesOf(dir string) (f files) {
	if _, err := os.Lstat(dir); err != nil {
		return f
	}
	stamp := stampOf(dir)
	if f.Inode = stamp.Inode; !stamp.Born.IsZero() {
		f.Born = stamp.Born.UnixNano()
	}
	sum := sha256.New()
	walk(dir, func(path string, entry fs.DirEntry) {
		if info, err := entry.Info(); err == nil && !entry.IsDir() {
			f.Count, f.Newest = f.Count+1, max(f.Newest, info.ModTime().UnixNano())
			fmt.Fprintln(sum, path[len(dir):], info.Size(), info.ModTime().UnixNano())
		}
	})
	f.Digest = hex.EncodeToString(sum.Sum(nil))
	return f
}

// untouched reports that the tool has not begun on dir. It first deletes the files and then
// the directory, so the same directory is untouched if it has no fewer files, or one that a person
// has written since. In a copy of the workspace, only the files' times can tell.
func (f files) untouched(dir string) bool {
	now := filesOf(dir)
	return now.Digest == f.Digest || f.sameDirectory(dir) && (now.Count >= f.Count || now.Newest > f.Newest)
}

// sameDirectory needs the time of birth, since ext4 hands a freed inode to the very next directory.
func (f files) sameDirectory(dir string) bool {
	stamp := stampOf(dir)
	return f.Born != 0 && stamp.Born.UnixNano() == f.Born && stamp.Inode == f.Inode
}

// walk visits what it can read of dir, without git's own files, and returns the checkouts in
// it. It does not follow dir if that is a link, as to a module at an absolute path.
func walk(dir string, visit func(path string, entry fs.DirEntry)) (checkouts []string) {
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Name() == ".git" {
			if checkouts = append(checkouts, filepath.Dir(path)); entry.IsDir() {
				return fs.SkipDir
			}
		} else if err == nil {
			visit(path, entry)
		}
		return nil
	})
	return checkouts
}
