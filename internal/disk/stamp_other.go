//go:build !unix

package disk

import (
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

// Lstat stamps the file at path, and not what it may link to.
func Lstat(path string) (Stamp, error) {
	info, err := os.Lstat(path)
	if err != nil {
		return Stamp{}, err
	}
	return Stamp{Size: info.Size(), Mode: info.Mode(), Owner: -1, Modified: info.ModTime(), Changed: info.ModTime()}, nil
}

// Inode returns 0: this system has no cheap file number.
func Inode(fs.FileInfo) uint64 { return 0 }

// LstatIn is [Lstat] for a name in an open directory.
func LstatIn(dir *os.File, name string) (Stamp, error) { return Lstat(filepath.Join(dir.Name(), name)) }

// Touch sets the times of path to [Now].
func Touch(path string) error {
	now := time.Now()
	return os.Chtimes(path, now, now)
}
