package lockfile

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/procsafe/procsafe/internal/groupdir"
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
		return "", errors.New("the path is empty")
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
	t, err := findOrCreate(path)
	for pause := retryPause; errors.Is(err, fs.ErrPermission) && pause < permissionPatience; pause *= 2 {
		time.Sleep(pause)
		t, err = findOrCreate(path)
	}
	if err == nil && heldByEnclosingDo(r.ctx, t.info) {
		err = ErrReentrant
	}
	return t, err
}

func findOrCreate(path string) (target, error) {
	t, err := find(path)
	if !errors.Is(err, fs.ErrNotExist) {
		return t, err
	}
	if _, name := filepath.Split(t.resolved); name == "" || name == "." || name == ".." {
		return t, notRegular(fs.ModeDir)
	}
	if err := makeDirs(groupdir.Parent(t.resolved)); err != nil {
		return t, err
	}
	if err := createEmpty(t.resolved); err != nil {
		return t, err
	}
	t, err = find(path)
	return t, asReplaced(err)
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

func makeDirs(dir string) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) || groupdir.Parent(dir) == dir {
		return err
	}
	if err := makeDirs(groupdir.Parent(dir)); err != nil {
		return err
	}
	err := os.Mkdir(dir, 0o777)
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	if err != nil {
		return err
	}
	if created, err := os.OpenFile(dir, openFlags|noFollow, 0); err == nil {
		shareLikeParent(created)
		_ = created.Close() // nothing was written
	}
	return nil
}

// createEmpty makes path exist.
func createEmpty(path string) error {
	created, err := os.OpenFile(path, os.O_RDONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	if err != nil {
		return err
	}
	shareLikeParent(created)
	return created.Close()
}

// verifyIdentity returns ErrReplaced unless path names file.
func verifyIdentity(path string, file fs.FileInfo) error {
	current, err := os.Stat(path)
	if err == nil && !os.SameFile(current, file) {
		return ErrReplaced
	}
	return asReplaced(err)
}

// asReplaced translates the error of a file that was there a moment ago.
func asReplaced(err error) error {
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.ESTALE) {
		return ErrReplaced
	}
	return err
}

func notRegular(mode fs.FileMode) error {
	kind := "a special file"
	switch {
	case mode.IsDir():
		return fmt.Errorf("%w, not a regular file; name a file inside it", syscall.EISDIR)
	case mode&fs.ModeNamedPipe != 0:
		kind = "a named pipe (FIFO)"
	case mode&fs.ModeSocket != 0:
		kind = "a socket"
	case mode&fs.ModeDevice != 0:
		kind = "a device"
	}
	return fmt.Errorf("is %s, not a regular file; choose another path", kind)
}

// explain adds the way out to an error of the system.
func explain(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, syscall.ENOLCK), errors.Is(err, syscall.ENOSYS), errors.Is(err, syscall.ENOTSUP), errors.Is(err, syscall.EOPNOTSUPP):
		return fmt.Errorf("the file system does not support flock (%w); put the lock on one that does: %w", err, errors.ErrUnsupported)
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		return fmt.Errorf("%w; free some space, or put the lock on another volume", err)
	case errors.Is(err, fs.ErrPermission), errors.Is(err, syscall.EROFS):
		return fmt.Errorf("%w; a lock needs a readable file, or a writable directory to create it in", err)
	}
	return err
}
