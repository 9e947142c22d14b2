//go:build unix

package filestamp

import (
	"io/fs"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Of stamps the file at path, and not what it may link to.
func Of(path string) (Stamp, error) {
	var stat unix.Stat_t
	err := unix.Lstat(path, &stat)
	for err == unix.EINTR {
		err = unix.Lstat(path, &stat)
	}
	if err != nil {
		return Stamp{}, &fs.PathError{Op: "lstat", Path: path, Err: err}
	}
	return Stamp{
		Inode: stat.Ino, Size: stat.Size, Owner: int(stat.Uid),
		Modified: time.Unix(stat.Mtim.Unix()), Changed: time.Unix(stat.Ctim.Unix()), Born: birth(path),
	}, nil
}

// Inode returns the file's number, or 0.
func Inode(info fs.FileInfo) uint64 {
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		return stat.Ino
	}
	return 0
}
