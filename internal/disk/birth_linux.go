package disk

import (
	"errors"
	"io/fs"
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
