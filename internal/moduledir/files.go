package moduledir

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/procsafe/procsafe/internal/disk"
)

// digest is of the names and contents that can be read, without git's own files.
func digest(dir string) string {
	sum := sha256.New()
	walk(dir, func(path string, entry fs.DirEntry) {
		destination, _ := os.Readlink(path)
		fmt.Fprintf(sum, "%q %q", path[len(dir):], destination)
		if !entry.Type().IsRegular() {
			return
		}
		if file, err := os.Open(path); err == nil {
			defer file.Close()
			_, _ = io.Copy(sum, file)
		}
	})
	return string(sum.Sum(nil))
}

// linkOrCopy adds one file or directory to a backup.
func linkOrCopy(source, target string, info fs.FileInfo) error {
	if info.IsDir() {
		return os.Mkdir(target, info.Mode().Perm()|0o700)
	}
	if err := os.Link(source, target); err == nil || !info.Mode().IsRegular() {
		return err
	}
	text, err := os.ReadFile(source)
	return errors.Join(err, disk.Replace(target, text, info.Mode().Perm()))
}

// isHollow reports nothing at all, or the shell that a stopped download or clone leaves.
func isHollow(dir string) bool {
	return !hasFile(dir, func(entry fs.DirEntry) bool { return !isEmptyFile(entry) }) ||
		isDir(filepath.Join(dir, ".git")) && !disk.Exists(filepath.Join(dir, ".git", "index")) // git writes it last
}

func hasFile(dir string, matches func(fs.DirEntry) bool) (found bool) {
	walk(dir, func(_ string, entry fs.DirEntry) { found = found || !entry.IsDir() && matches(entry) })
	return found
}

func checkoutsIn(dir string) []string { return walk(dir, func(string, fs.DirEntry) {}) }

// isDir is false for a link, as to a module at an absolute path.
func isDir(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.IsDir()
}

func isEmptyFile(entry fs.DirEntry) bool {
	info, err := entry.Info()
	return err == nil && info.Mode().IsRegular() && info.Size() == 0
}

// walk visits what it can read of dir, without git's own files and the sentinel, and returns the
// checkouts in it. It follows no link.
func walk(dir string, visit func(path string, entry fs.DirEntry)) (checkouts []string) {
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Name() == ".git" {
			if checkouts = append(checkouts, filepath.Dir(path)); entry.IsDir() {
				return fs.SkipDir
			}
		} else if err == nil && entry.Name() != sentinel {
			visit(path, entry)
		}
		return nil
	})
	return checkouts
}
