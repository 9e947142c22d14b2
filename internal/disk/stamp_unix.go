//go:build unix

package disk

import (
	"io/fs"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Lstat is [StampOf] from this host's cache and without Born, each of which costs a call.
func Lstat(path string) (Stamp, error) { return lstatAt(unix.AT_FDCWD, path) }

// LstatIn is [Lstat] for a name in an open directory, which spares the kernel the way there.
func LstatIn(dir *os.File, name string) (Stamp, error) { return lstatAt(int(dir.Fd()), name) }

func lstatAt(dir int, path string) (Stamp, error) {
	var stat unix.Stat_t
	if err := RetryInterrupted(func() error { return unix.Fstatat(dir, path, &stat, unix.AT_SYMLINK_NOFOLLOW) }); err != nil {
		return Stamp{}, &fs.PathError{Op: "lstat", Path: path, Err: err}
	}
	mode := fs.FileMode(stat.Mode) & fs.ModePerm
	switch stat.Mode & unix.S_IFMT {
	case unix.S_IFREG:
	case unix.S_IFDIR:
		mode |= fs.ModeDir
	case unix.S_IFLNK:
		mode |= fs.ModeSymlink
	default:
		mode |= fs.ModeIrregular
	}
	return Stamp{
		Inode: stat.Ino, Size: stat.Size, Mode: mode, Owner: int(stat.Uid),
		Modified: time.Unix(stat.Mtim.Unix()), Changed: time.Unix(stat.Ctim.Unix()),
	}, nil
}

// Inode returns the file's number, or 0.
func Inode(info fs.FileInfo) uint64 {
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		return stat.Ino
	}
	return 0
}

// Touch sets the times of path to [Now]. Unlike [os.Chtimes], which only the
// owner may call, it needs just write access.
func Touch(path string) error {
	if err := RetryInterrupted(func() error { return unix.Utimes(path, nil) }); err != nil {
		return &fs.PathError{Op: "touch", Path: path, Err: err}
	}
	return nil
}

// RetryInterrupted is needed because network file systems fail with EINTR
// when the Go runtime's own signals arrive.
func RetryInterrupted(call func() error) error {
	for {
		if err := call(); err != unix.EINTR { //nolint:errorlint // a bare errno
			return err
		}
	}
}
