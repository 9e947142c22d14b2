// Package tree holds the operations on whole directories that the cache needs.
package tree

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/procsafe/procsafe/internal/atomicfile"
	"github.com/procsafe/procsafe/internal/filestamp"
	"github.com/procsafe/procsafe/internal/groupdir"
	"github.com/procsafe/procsafe/internal/volume"
)

// A Stamp summarises the metadata of a directory's files.
type Stamp struct {
	Files       string `json:"files"`
	Executables int    `json:"executables"`
}

// StampOf returns the stamp of dir, reading no file's content. Any write changes
// it, even one that restores the size and the modification time.
func StampOf(dir string) (Stamp, error) {
	return stampOf(dir, func(file filestamp.Stamp) int64 { return file.Changed.UnixNano() })
}

// SharedStampOf is [StampOf] without the change times, which every new or deleted
// hard link moves.
func SharedStampOf(dir string) (Stamp, error) {
	return stampOf(dir, func(filestamp.Stamp) int64 { return 0 })
}

func stampOf(dir string, changed func(filestamp.Stamp) int64) (Stamp, error) {
	var stamp Stamp
	hash := sha256.New()
	err := walkFiles(dir, func(path string, info fs.FileInfo) error {
		if info.Mode()&0o100 != 0 {
			stamp.Executables++
		}
		file, err := filestamp.Of(path)
		if err == nil {
			_, err = fmt.Fprintf(hash, "%q %d %d %d\n", path[len(dir):], file.Size, file.Modified.UnixNano(), changed(file))
		}
		return err
	})
	stamp.Files = hex.EncodeToString(hash.Sum(nil))
	return stamp, err
}

// walkFiles visits everything below dir that is not a directory.
func walkFiles(dir string, visit func(path string, info fs.FileInfo) error) error {
	return filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err != nil || info.IsDir() {
			return err
		}
		return visit(path, info)
	})
}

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

// Files returns the relative paths of all below dir that is not a directory.
func Files(dir string) (names []string, err error) {
	err = walkFiles(dir, func(path string, _ fs.FileInfo) error {
		name, err := filepath.Rel(dir, path)
		names = append(names, name)
		return err
	})
	return names, err
}

// MakeRemovable lets the owner change dir and every directory below it.
func MakeRemovable(dir string) error {
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err != nil || info.Mode()&0o700 == 0o700 {
			return err
		}
		return os.Chmod(path, info.Mode()|0o700)
	})
}

// Remove is [os.RemoveAll], also for directories that were made read-only.
func Remove(dir string) error {
	if os.RemoveAll(dir) == nil {
		return nil
	}
	_ = MakeRemovable(dir) // RemoveAll says what is still in the way
	return os.RemoveAll(dir)
}

// Modified returns the zero time for a file that is missing or cannot be read.
func Modified(path string) time.Time {
	modified, _ := ModTime(path)
	return modified
}

// ModTime returns the zero time for a missing file.
func ModTime(path string) (time.Time, error) {
	_ = volume.Refresh(path) // Lstat meets the same fault
	info, err := os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return time.Time{}, nil
	} else if err != nil {
		return time.Time{}, err
	}
	return info.ModTime(), nil
}

// Exists fails where it cannot tell.
func Exists(path string) (bool, error) {
	modified, err := ModTime(path)
	return !modified.IsZero(), err
}

// Names lists dir in order. A directory that cannot be read is empty.
func Names(dir string) []string {
	names, _ := List(dir)
	return names
}

// List is Names for a caller that concludes something from an empty directory.
// A missing one is no error.
func List(dir string) ([]string, error) {
	entries, err := readDir(dir)
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names, err
}

func readDir(dir string) ([]fs.DirEntry, error) {
	_ = volume.Refresh(dir) // ReadDir meets the same fault
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil, nil
	}
	return entries, err
}

// Leaves returns the slash-separated paths of all that lies exactly depth
// levels below dir. It skips what vanishes, and goes on after any other error.
func Leaves(dir string, depth int) ([]string, error) {
	entries, err := readDir(dir)
	var leaves []string
	for _, entry := range entries {
		if depth == 1 {
			leaves = append(leaves, entry.Name())
		} else if entry.IsDir() {
			below, belowErr := Leaves(filepath.Join(dir, entry.Name()), depth-1)
			err = errors.Join(err, belowErr)
			for _, leaf := range below {
				leaves = append(leaves, entry.Name()+"/"+leaf)
			}
		}
	}
	return leaves, err
}

// Link makes path a link to target in one step, replacing any other link.
func Link(target, path string) error {
	if err := groupdir.MkdirAll(filepath.Dir(path), dirMode); err != nil {
		return err
	}
	if err := os.Symlink(target, path); !errors.Is(err, fs.ErrExist) {
		return err
	}
	temp := atomicfile.TempPath(filepath.Dir(path))
	if err := os.Symlink(target, temp); err != nil {
		return err
	}
	if err := os.Rename(temp, path); err != nil {
		return errors.Join(err, os.Remove(temp))
	}
	return nil
}

// RealPath returns path itself if its links cannot be followed.
func RealPath(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	return path
}
