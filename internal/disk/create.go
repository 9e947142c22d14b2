package disk

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// TempPrefix starts the name of whatever is not yet in its place. One that a
// killed process left may be removed.
const TempPrefix = ".procsafe-tmp-"

const sharedDir = fs.ModeSetgid | 0o020

// IsShared reports whether dir is setgid and writable by its group.
func IsShared(dir string) bool {
	info, err := os.Stat(dir)
	return err == nil && info.Mode()&sharedDir == sharedDir
}

// Mkdir is [os.Mkdir].
func Mkdir(path string, perm fs.FileMode) error {
	dir := Parent(path)
	if !IsShared(dir) {
		return os.Mkdir(path, perm)
	}
	// Under its own name, a directory that is not yet open to the group would
	// refuse another user, and for good if this process were killed.
	temp := TempPath(dir)
	if mkdirShared(temp, perm) == nil {
		if renameNoReplace(temp, path) == nil {
			return nil
		}
		_ = os.Remove(temp) // it is empty
	}
	return mkdirShared(path, perm) // reports the cause, or serves where there is no such rename
}

func mkdirShared(path string, perm fs.FileMode) error {
	if err := os.Mkdir(path, perm); err != nil {
		return err
	}
	return sharePath(path)
}

// MkdirAll is [os.MkdirAll]. It leaves directories that exist as they are.
func MkdirAll(path string, perm fs.FileMode) error {
	return mkdirEach(path, func(dir string) error { return Mkdir(dir, perm) })
}

// MkdirPrivate creates a private directory and its parents so that they survive a power cut.
func MkdirPrivate(path string) error {
	return mkdirEach(path, func(dir string) error {
		err := Mkdir(dir, DirMode)
		_ = FlushDir(Parent(dir)) // a parent may be writable and not readable
		return err
	})
}

// mkdirEach calls mkdir for each missing directory on the way to path.
func mkdirEach(path string, mkdir func(dir string) error) error {
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) && path != "" && Parent(path) != path {
		if err := mkdirEach(Parent(path), mkdir); err != nil {
			return err
		}
		if err = mkdir(path); !errors.Is(err, fs.ErrExist) {
			return err
		}
		info, err = os.Stat(path) // another process was quicker
	}
	if err == nil && !info.IsDir() {
		return &fs.PathError{Op: "mkdir", Path: path, Err: syscall.ENOTDIR}
	}
	return err
}

// OpenFile is [os.OpenFile]. It leaves the mode of a file that exists as it is.
func OpenFile(path string, flag int, perm fs.FileMode) (*os.File, error) {
	if flag&os.O_CREATE == 0 || !IsShared(Parent(path)) {
		return os.OpenFile(path, flag, perm)
	}
	if flag&os.O_EXCL == 0 {
		if file, err := os.OpenFile(path, flag&^os.O_CREATE, 0); !errors.Is(err, fs.ErrNotExist) {
			return file, err
		}
	}
	// Only a writable file can be opened again for whatever flag asks.
	if !strings.HasPrefix(filepath.Base(path), TempPrefix) && perm&0o600 == 0o600 && linkEmpty(path, perm) {
		if file, err := os.OpenFile(path, flag&^(os.O_CREATE|os.O_EXCL), 0); !errors.Is(err, fs.ErrNotExist) {
			return file, err
		}
	}
	file, err := createShared(path, flag, perm)
	if errors.Is(err, fs.ErrExist) && flag&os.O_EXCL == 0 {
		return os.OpenFile(path, flag, perm)
	}
	return file, err
}

// linkEmpty makes an empty file appear at path that is already open to the
// group, for the same reason as in [Mkdir]. It reports whether it could.
func linkEmpty(path string, perm fs.FileMode) bool {
	temp := TempPath(Parent(path))
	file, err := createShared(temp, os.O_RDONLY, perm)
	if err != nil {
		return false
	}
	defer os.Remove(temp)
	return file.Close() == nil && os.Link(temp, path) == nil
}

func createShared(path string, flag int, perm fs.FileMode) (*os.File, error) {
	file, err := os.OpenFile(path, flag|os.O_CREATE|os.O_EXCL, perm)
	if err != nil {
		return nil, err
	}
	if err := share(file); err != nil {
		return nil, errors.Join(err, file.Close(), os.Remove(path))
	}
	return file, nil
}

// ShareTree opens to the group all that this user owns at and below root, if
// root lies in a shared directory. It is for what another program has created
// under its own umask. It follows no symbolic link.
func ShareTree(root string) error {
	if !IsShared(Parent(root)) {
		return nil
	}
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() && !entry.Type().IsRegular() {
			return err
		}
		info, err := entry.Info()
		if err != nil || !isMine(info) || sharedMode(info) == info.Mode() {
			return err
		}
		return sharePath(path)
	})
}

// sharePath works on a descriptor, since any member of the group could put a
// symbolic link to a private file in the place of path.
func sharePath(path string) error {
	file, err := os.OpenFile(path, os.O_RDONLY|noFollow, 0)
	if err != nil {
		return err
	}
	return errors.Join(share(file), file.Close())
}

func share(file *os.File) error {
	info, err := file.Stat()
	if err != nil || sharedMode(info) == info.Mode() {
		return err
	}
	err = file.Chmod(sharedMode(info))
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, errors.ErrUnsupported) {
		return nil // a volume that fixes owners and modes when it is mounted
	}
	return err
}

func sharedMode(info fs.FileInfo) fs.FileMode {
	mode := info.Mode() | info.Mode()&0o700>>3
	if info.IsDir() {
		mode |= fs.ModeSetgid
	}
	return mode
}
