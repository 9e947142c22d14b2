package lockfile

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"
)

// maxLinks is the number of symbolic links that Linux follows.
const maxLinks = 40

// A site is the file that a path named at one moment.
type site struct {
	path string // as the caller spelt it, made absolute
	file string // the same, but its last element is no symbolic link
	info fs.FileInfo
	id   fileID
	log  *slog.Logger
}

// A fileID is the same for every spelling of a path.
type fileID struct {
	device, inode uint64
	slots         int // for the queue of AcquireSlot
}

func (s site) is(file fs.FileInfo) bool {
	return file.Mode().IsRegular() && identify(s.file, file) == s.id
}

// pin opens the file, so that no other can be given its inode number.
func (s site) pin() (*os.File, error) {
	file, err := os.OpenFile(s.file, openFlags, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, ErrReplaced
	}
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err == nil && s.is(info) {
		return file, nil
	}
	_ = file.Close() // nothing was written
	return nil, cmp.Or(err, ErrReplaced)
}

func (s site) openSide() *sideFile { return openSideFile(s.file, s.id.inode, s.log) }

func (s site) peekSide() *sideFile { return peekSideFile(s.file, s.id.inode) }

func (s site) holders() []record {
	side := s.peekSide()
	defer side.close()
	return side.holders()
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
func locate(path string, log *slog.Logger) (site, error) {
	s, err := findOrCreate(path, log)
	// Another user may have created something and not yet opened it to the group.
	for pause := time.Millisecond; errors.Is(err, fs.ErrPermission) && pause < 20*time.Millisecond; pause *= 2 {
		time.Sleep(pause)
		s, err = findOrCreate(path, log)
	}
	return s, err
}

func findOrCreate(path string, log *slog.Logger) (site, error) {
	s, err := find(path, log)
	if !errors.Is(err, fs.ErrNotExist) {
		return s, err
	}
	if _, name := filepath.Split(s.file); name == "" || name == "." || name == ".." {
		return s, notRegular(fs.ModeDir)
	}
	if err := makeDirs(parent(s.file)); err != nil {
		return s, err
	}
	if err := createEmpty(s.file); err != nil {
		return s, err
	}
	if s, err = find(path, log); errors.Is(err, fs.ErrNotExist) {
		err = ErrReplaced
	}
	return s, err
}

// find follows path to a regular file. If that is missing, the site says where.
func find(path string, log *slog.Logger) (site, error) {
	s := site{path: path, file: path, log: log}
	for range maxLinks {
		info, err := os.Lstat(s.file)
		if err != nil {
			return s, err
		}
		if info.Mode().IsRegular() {
			s.info, s.id = info, identify(s.file, info)
			return s, nil
		}
		if info.Mode()&fs.ModeSymlink == 0 {
			return s, notRegular(info.Mode())
		}
		target, err := os.Readlink(s.file)
		if err != nil {
			return s, err
		}
		if !filepath.IsAbs(target) {
			dir, _ := filepath.Split(s.file)
			target = dir + target
		}
		s.file = target
	}
	return s, syscall.ELOOP
}

// parent is filepath.Dir without the lexical treatment of "..".
func parent(path string) string {
	dir, _ := filepath.Split(path)
	for len(dir) > len(filepath.VolumeName(dir))+1 && os.IsPathSeparator(dir[len(dir)-1]) {
		dir = dir[:len(dir)-1]
	}
	return dir
}

func makeDirs(dir string) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) || parent(dir) == dir {
		return err
	}
	if err := makeDirs(parent(dir)); err != nil {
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
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR), errors.Is(err, syscall.ESTALE):
		return ErrReplaced
	case err != nil:
		return err
	case !os.SameFile(current, file):
		return ErrReplaced
	}
	return nil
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
