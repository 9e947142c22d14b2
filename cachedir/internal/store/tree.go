package store

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/procsafe/procsafe/internal/disk"
)

// A Stamp summarises the metadata of a directory's files.
type Stamp struct {
	Files       string `json:"files"`
	Executables int    `json:"executables"`
}

// StampOf returns the stamp of dir, reading no file's content. Any write changes
// it, even one that restores the size and the modification time.
func StampOf(dir string) (Stamp, error) { return stampOf(dir, true) }

// sharedStampOf is [StampOf] without the change times, which every new or deleted
// hard link moves.
func sharedStampOf(dir string) (Stamp, error) { return stampOf(dir, false) }

func stampOf(dir string, withChanges bool) (Stamp, error) {
	var stamp Stamp
	hash := sha256.New()
	err := walkFiles(dir, func(path string, info fs.FileInfo) error {
		if info.Mode()&0o100 != 0 {
			stamp.Executables++
		}
		file, err := disk.StampOf(path)
		var changed int64
		if withChanges {
			changed = file.Changed.UnixNano()
		}
		_, _ = fmt.Fprintf(hash, "%q %d %d %d\n", path[len(dir):], file.Size, file.Modified.UnixNano(), changed)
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

// filesIn returns the relative paths of all below dir that is not a directory.
func filesIn(dir string) (names []string, err error) {
	err = walkFiles(dir, func(path string, _ fs.FileInfo) error {
		name, err := filepath.Rel(dir, path)
		names = append(names, name)
		return err
	})
	return names, err
}

// leavesOf returns the slash-separated paths of all that lies exactly depth
// levels below dir. It skips what vanishes, and goes on after any other error.
func leavesOf(dir string, depth int) ([]string, error) {
	entries, err := disk.ReadDir(dir)
	var leaves []string
	for _, entry := range entries {
		if depth == 1 {
			leaves = append(leaves, entry.Name())
		} else if entry.IsDir() {
			below, belowErr := leavesOf(filepath.Join(dir, entry.Name()), depth-1)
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
	if err := disk.MkdirAll(filepath.Dir(path), dirMode); err != nil {
		return err
	}
	if err := os.Symlink(target, path); !errors.Is(err, fs.ErrExist) {
		return err
	}
	temp := disk.TempPath(filepath.Dir(path))
	if err := os.Symlink(target, temp); err != nil {
		return err
	}
	if err := os.Rename(temp, path); err != nil {
		return errors.Join(err, os.Remove(temp))
	}
	return nil
}
