package disk

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// birth is zero where the kernel, a sandbox or the file system never tells it. A failure of this once is an
// error, since the file would else pass for another.
func birth(path string) (time.Time, error) {
	var stat unix.Statx_t
	err := unix.Statx(unix.AT_FDCWD, path, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_BTIME, &stat)
	switch {
	case err != nil && !errors.Is(err, errors.ErrUnsupported) && !errors.Is(err, unix.EPERM) && !errors.Is(err, unix.EINVAL):
		return time.Time{}, &fs.PathError{Op: "statx", Path: path, Err: err}
	case err != nil || stat.Mask&unix.STATX_BTIME == 0 || stat.Btime.Sec == 0:
		return time.Time{}, nil
	}
	return time.Unix(stat.Btime.Sec, int64(stat.Btime.Nsec)), nil
}

// startWriting has the blocks of all files placed before the first fsync waits.
func startWriting(file *os.File) error {
	_ = unix.SyncFileRange(int(file.Fd()), 0, 0, unix.SYNC_FILE_RANGE_WRITE) // the fsync reports any error
	return nil
}

func flushVolumes(paths ...string) error {
	for _, path := range paths {
		if info, err := os.Lstat(path); err != nil || !info.IsDir() {
			path = filepath.Dir(path)
		}
		dir, err := os.Open(path)
		if err != nil {
			return err
		}
		err = unix.Syncfs(int(dir.Fd()))
		if _ = dir.Close(); err != nil {
			return os.NewSyscallError("syncfs", err)
		}
	}
	return nil
}

func reflink(from, to *os.File) error { return unix.IoctlFileClone(int(to.Fd()), int(from.Fd())) }

func renameNoReplace(from, to string) error {
	return unix.Renameat2(unix.AT_FDCWD, from, unix.AT_FDCWD, to, unix.RENAME_NOREPLACE)
}
