package disk

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// Size returns the bytes in the regular files of dir that can be seen.
func Size(dir string) int64 {
	size, _ := Measure(dir)
	return size
}

// Measure is Size with an error for what could not be read. It skips what vanishes.
func Measure(dir string) (size int64, failed error) {
	_ = filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().IsRegular() {
			size += info.Size()
		} else if !errors.Is(err, fs.ErrNotExist) {
			failed = cmp.Or(failed, err)
		}
		return nil
	})
	return size, failed
}

// MakeRemovable lets the owner change dir and each directory below it, as a Go module cache does
// not. It leaves out the directory but, and any that it cannot change: the removal then names it.
func MakeRemovable(dir, but string) {
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if path == but {
			return fs.SkipDir
		}
		if err == nil && entry.IsDir() {
			if info, err := entry.Info(); err == nil && info.Mode()&0o700 != 0o700 {
				_ = os.Chmod(path, info.Mode()|0o700)
			}
		}
		return nil
	})
}

// RemoveTree is [os.RemoveAll], also for directories that were made read-only.
func RemoveTree(dir string) error {
	if os.RemoveAll(dir) == nil {
		return nil
	}
	MakeRemovable(dir, "")
	return os.RemoveAll(dir)
}

// RemoveBelow does not leave top, even if a directory has just become a link.
func RemoveBelow(top, path string, remove func(*os.Root, string) error) error {
	relative, err := filepath.Rel(top, path)
	if err != nil {
		return err
	}
	root, err := os.OpenRoot(top)
	if err != nil {
		return err
	}
	defer root.Close()
	if err := remove(root, relative); err != nil {
		return fmt.Errorf("in %s: %w", top, err)
	}
	return nil
}
