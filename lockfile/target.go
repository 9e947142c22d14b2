package lockfile

import (
	"cmp"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/lockfile/internal/sidefile"
)

// maxLinks is the number of symbolic links that Linux follows.
const maxLinks = 40

// A target is the file that a lock's path named at one moment.
type target struct {
	path     string // as the caller spelt it, made absolute
	resolved string // the same, but its last element is no symbolic link
	info     fs.FileInfo
	id       fileID
	remote   bool // other hosts may share it
}

// A fileID is the same for every spelling of a path.
type fileID struct {
	device, inode uint64
	slots         int // for the queue of AcquireSlot
}

func (t target) is(file fs.FileInfo) bool {
	return file.Mode().IsRegular() && identify(t.resolved, file) == t.id
}

// open returns ErrReplaced if the path names another file by now.
func (t target) open() (*os.File, error) {
	file, err := os.OpenFile(t.resolved, openFlags, 0)
	if err != nil {
		return nil, asReplaced(err)
	}
	info, err := file.Stat()
	if err == nil && t.is(info) {
		return file, nil
	}
	_ = file.Close() // nothing was written
	return nil, cmp.Or(err, ErrReplaced)
}

// readSide opens the side file for one who only looks, and so creates nothing.
func (t target) readSide() *sidefile.File {
	side, _ := sidefile.Open(t.resolved, t.id.inode, false) // whoever locks logs it
	return side
}

func (t target) holders() []sidefile.Record {
	side := t.readSide()
	defer side.Close()
	return side.Holders()
}

// absolute keeps a lock's path valid across a change of directory. Unlike
// filepath.Abs it leaves ".." alone, which after a symbolic link is not lexical.
func absolute(path string) (string, error) {
	switch {
	case path == "":
		return "", errEmptyPath
	case runtime.GOOS == "windows":
		return filepath.Abs(path)
	case filepath.IsAbs(path):
		return path, nil
	}
	dir, err := os.Getwd()
	return strings.TrimSuffix(dir, "/") + "/" + path, err
}

// locate finds the file that path names, and creates it if it is missing.
func (r *request) locate(path string) (target, error) {
	open := findOrCreate
	if r.neverCreate {
		open = findFresh
	}
	t, err := open(path)
	for pause := retryPause; errors.Is(err, fs.ErrPermission) && pause < permissionPatience; pause *= 2 {
		time.Sleep(pause)
		t, err = open(path)
	}
	if err != nil {
		return t, err
	}
	if heldByEnclosingDo(r.ctx, t.info) {
		return t, ErrReentrant
	}
	if log := r.opts.logger(); t.remote && !r.volumeChecked && log.Enabled(r.ctx, slog.LevelWarn) {
		r.volumeChecked = true
		if err := disk.CheckLocks(t.resolved); err != nil {
			log.WarnContext(r.ctx, "this lock may not exclude other hosts", "path", path, "reason", err)
		}
	}
	return t, nil
}

func findOrCreate(path string) (target, error) {
	t, err := find(path)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ESTALE) {
		t, err = findFresh(path)
	}
	if !errors.Is(err, fs.ErrNotExist) {
		return t, err
	}
	if _, name := filepath.Split(t.resolved); name == "" || name == "." || name == ".." {
		return t, notRegular(fs.ModeDir)
	}
	if err := createLockFile(t.resolved); err != nil {
		return t, err
	}
	t, err = find(path)
	return t, asReplaced(err)
}

// createLockFile makes path exist even on a full volume, if a side file can
// make room: whoever is to clean up there needs locks first.
func createLockFile(path string) error {
	if err := disk.MkdirAllForWriters(disk.Parent(path)); err != nil {
		return err
	}
	err := disk.CreateForWriters(path)
	for disk.IsFull(err) && sidefile.RemoveIdle(disk.Parent(path)) {
		err = disk.CreateForWriters(path)
	}
	return err
}

// findFresh is find without what this host has cached of a network volume.
func findFresh(path string) (target, error) {
	if err := disk.Refresh(path); err != nil {
		return target{}, err
	}
	return find(path)
}

// find follows path to a regular file. If that is missing, the target says where.
func find(path string) (target, error) {
	t := target{path: path, resolved: path}
	for range maxLinks {
		info, err := os.Lstat(t.resolved)
		if err != nil {
			return t, err
		}
		if info.Mode().IsRegular() {
			t.info, t.id = info, identify(t.resolved, info)
			t.remote = !t.id.onBlockDevice() && disk.IsRemote(t.resolved)
			return t, nil
		}
		if info.Mode()&fs.ModeSymlink == 0 {
			return t, notRegular(info.Mode())
		}
		link, err := os.Readlink(t.resolved)
		if err != nil {
			return t, err
		}
		if !filepath.IsAbs(link) {
			dir, _ := filepath.Split(t.resolved)
			link = dir + link
		}
		t.resolved = link
	}
	return t, syscall.ELOOP
}

// verify returns ErrReplaced unless the path still names the file.
func (t target) verify() error {
	if t.remote {
		for _, path := range slices.Compact([]string{t.path, t.resolved}) {
			if err := disk.Refresh(path); err != nil {
				return err
			}
		}
	}
	current, err := os.Stat(t.path)
	if err == nil && !os.SameFile(current, t.info) {
		return ErrReplaced
	}
	return asReplaced(err)
}
