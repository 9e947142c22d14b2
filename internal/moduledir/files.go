package moduledir

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// A comparison is of a module's directory with its backup, leaving out git's own files.
// Times play no part, since a copy of the workspace changes them.
type comparison struct {
	lacks  bool // a file of the backup
	adds   bool // a file, or other content
	shares bool // a file is still linked to the backup's, so the tool has written nothing: it deletes all first
}

func compare(dir, backup string) (c comparison) {
	old := map[string]fs.FileInfo{}
	walk(backup, func(path string, entry fs.DirEntry) {
		if info, err := entry.Info(); err == nil && !entry.IsDir() {
			old[path[len(backup):]] = info
		}
	})
	walk(dir, func(path string, entry fs.DirEntry) {
		if entry.IsDir() {
			return
		}
		name := path[len(dir):]
		info, err := entry.Info()
		switch was := old[name]; {
		case err != nil || was == nil:
			c.adds = true
		case os.SameFile(info, was):
			c.shares = true
		case !c.adds:
			c.adds = info.Size() != was.Size() || !bytes.Equal(digest(path, info), digest(backup+name, was))
		}
		delete(old, name)
	})
	c.lacks = len(old) > 0
	return c
}

// digest is of what can be read.
func digest(path string, info fs.FileInfo) []byte {
	if !info.Mode().IsRegular() {
		destination, _ := os.Readlink(path)
		return []byte(destination)
	}
	sum := sha256.New()
	if file, err := os.Open(path); err == nil {
		defer file.Close()
		_, _ = io.Copy(sum, file)
	}
	return sum.Sum(nil)
}

// linkTree copies the files that it cannot link.
func linkTree(from, to string) error {
	return filepath.WalkDir(from, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		target := to + path[len(from):]
		switch info, err := entry.Info(); {
		case err != nil:
			return err
		case entry.IsDir():
			return os.Mkdir(target, info.Mode().Perm()|0o700)
		case entry.Type() == fs.ModeSymlink:
			destination, err := os.Readlink(path)
			return errors.Join(err, os.Symlink(destination, target))
		default:
			if err := os.Link(path, target); err == nil || !info.Mode().IsRegular() {
				return err
			}
			return copyFile(path, target, info.Mode().Perm())
		}
	})
}

func copyFile(from, to string, mode fs.FileMode) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Sync(), target.Close())
}

// isHollow reports nothing at all, or the shell that a stopped download or clone leaves.
func isHollow(dir string) bool {
	hasContent := false
	checkouts := walk(dir, func(_ string, entry fs.DirEntry) { hasContent = hasContent || !entry.IsDir() && !isEmptyFile(entry) })
	_, err := os.Lstat(filepath.Join(dir, ".git", "index")) // git writes it last
	return !hasContent || slices.Contains(checkouts, dir) && errors.Is(err, fs.ErrNotExist)
}

func isEmptyFile(entry fs.DirEntry) bool {
	info, err := entry.Info()
	return err == nil && info.Mode().IsRegular() && info.Size() == 0
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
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
