package sidefile

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/procsafe/procsafe/internal/disk"
)

// A rangeFile is a descriptor with byte-range locks of its own ("open file
// description locks"). It is bare because an os.File costs several more system
// calls to open, and its Close would wait for a blocked lock.
type rangeFile int

func openRangeFile(path string, writable bool) (rangeFile, error) {
	flags := unix.O_RDONLY
	if writable {
		flags = unix.O_RDWR
	}
	var fd int
	err := disk.RetryInterrupted(func() (err error) {
		fd, err = unix.Open(path, flags|unix.O_CLOEXEC|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_LARGEFILE, 0)
		return err
	})
	return rangeFile(fd), err
}

func (f rangeFile) fcntl(command int, kind int16, s span) (unix.Flock_t, error) {
	lock := unix.Flock_t{Type: kind, Start: s.offset, Len: s.length}
	err := disk.RetryInterrupted(func() error { return unix.FcntlFlock(uintptr(f), command, &lock) })
	return lock, err
}

// own locks s for this descriptor alone, or returns errRangeTaken.
func (f rangeFile) own(s span) error {
	_, err := f.fcntl(unix.F_OFD_SETLK, unix.F_WRLCK, s)
	if errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EACCES) {
		return errRangeTaken
	}
	return err
}

// share locks s along with others, once nobody owns a part of it.
func (f rangeFile) share(s span, wait bool) {
	command := unix.F_OFD_SETLK
	if wait {
		command = unix.F_OFD_SETLKW
	}
	_, _ = f.fcntl(command, unix.F_RDLCK, s) // a failure costs only order
}

func (f rangeFile) unlock(s span) {
	_, _ = f.fcntl(unix.F_OFD_SETLK, unix.F_UNLCK, s) // closing unlocks too
}

// owned returns a span that overlaps s and that another descriptor owns.
func (f rangeFile) owned(s span) (span, bool) {
	lock, err := f.fcntl(unix.F_OFD_GETLK, unix.F_RDLCK, s)
	return span{lock.Start, lock.Len}, err == nil && lock.Type != unix.F_UNLCK
}

// inUse reports whether another descriptor owns or shares a part of s.
func (f rangeFile) inUse(s span) bool {
	lock, err := f.fcntl(unix.F_OFD_GETLK, unix.F_WRLCK, s)
	return err == nil && lock.Type != unix.F_UNLCK
}

func (f rangeFile) readAt(buf []byte, offset int64) ([]byte, error) {
	n, err := unix.Pread(int(f), buf, offset)
	return buf[:max(n, 0)], err
}

func (f rangeFile) writeAt(data []byte, offset int64) bool {
	n, err := unix.Pwrite(int(f), data, offset)
	return err == nil && n == len(data)
}

func (f rangeFile) duplicate() (rangeFile, error) {
	fd, err := unix.FcntlInt(uintptr(f), unix.F_DUPFD_CLOEXEC, 0)
	return rangeFile(fd), err
}

func (f rangeFile) close() { _ = unix.Close(int(f)) } // the content is advisory
