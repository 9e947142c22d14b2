package store

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/procsafe/procsafe/internal/cmdutil"
	"github.com/procsafe/procsafe/internal/disk"
)

// dirMode is what the tools give to the directories of providers.
const dirMode = 0o755

// Place makes to a directory of hard links to the files of from, or of copies where
// there can be no link. It appears whole, and replaces only a symbolic link or an
// empty directory.
func Place(from, to string) error {
	return build(from, to, func(source, target string, info fs.FileInfo) error {
		// Earlier releases stored files read-only, and a plain init fails to unpack over those.
		if info.Mode()&0o200 == 0 {
			_ = os.Chmod(source, info.Mode()|0o200) // another user's file is copied
		}
		if os.Link(source, target) == nil {
			return nil
		}
		return copyFile(source, target, info)
	}, awaitWriters)
}

// Copy is [Place] with files of its own, which are on the disk before they appear.
func Copy(ctx context.Context, from, to string) error {
	return build(from, to, copyFile, func(dir string) error {
		return errors.Join(disk.FlushTree(ctx, dir), awaitWriters(dir))
	})
}

func build(from, to string, add func(source, target string, info fs.FileInfo) error, finish func(dir string) error) error {
	from, temp := disk.RealPath(from), disk.TempPath(filepath.Dir(to))
	defer func() { _ = os.RemoveAll(temp) }() // the tools pass over its name
	err := disk.CopyTree(from, temp, func(source, target string, info fs.FileInfo) error {
		if info.IsDir() {
			return disk.MkdirAll(target, dirMode)
		} else if !info.Mode().IsRegular() {
			return &fs.PathError{Op: "copy", Path: source, Err: disk.ErrNotRegular}
		}
		return add(source, target, info)
	})
	if err == nil {
		err = finish(temp)
	}
	if err == nil {
		err = disk.Unlink(to)
	}
	if err != nil {
		return err
	}
	return os.Rename(temp, to)
}

func copyFile(source, target string, info fs.FileInfo) error {
	mode := info.Mode().Perm() | 0o200
	if err := disk.CopyFile(source, target, mode); err != nil {
		return err
	}
	// The tools too ignore the umask. Some volumes fix modes and times when they are mounted.
	_, _ = os.Chmod(target, mode), os.Chtimes(target, time.Time{}, info.ModTime())
	return nil
}

// IsPlaced reports whether to is still what [Place] made of from.
func IsPlaced(from, to string) bool {
	want, fromErr := sharedStampOf(from)
	found, toErr := sharedStampOf(to)
	return fromErr == nil && toErr == nil && found == want
}

// IsLinked reports whether a file of dir has another name, so that deleting it
// would free nothing. Windows does not tell.
func IsLinked(dir string) (linked bool) {
	_ = walkFiles(dir, func(_ string, info fs.FileInfo) error { // no workspace loses by a wrong "no"
		linked = linked || disk.HasOtherNames(info)
		return nil
	})
	return linked
}

// writerPatience outlasts any fork, and ends the wait for a file that its
// writer forgot to close.
const writerPatience = 5 * time.Second

// awaitWriters returns once the executables in dir can be run. A child that
// any goroutine forked while one was being written has it open until its own
// exec, and until then running it fails with "text file busy". Only Linux can tell.
func awaitWriters(dir string) error {
	deadline := time.Now().Add(writerPatience)
	return walkFiles(dir, func(path string, info fs.FileInfo) error {
		isExecutable := info.Mode().IsRegular() && info.Mode()&0o111 != 0
		for isExecutable && cmdutil.OpenForWriting(path) && time.Now().Before(deadline) {
			time.Sleep(time.Millisecond)
		}
		return nil
	})
}
