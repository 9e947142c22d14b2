//go:build unix

package lockfile

import (
	"errors"
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/procsafe/procsafe/internal/disk"
)

// openFlags keeps a FIFO that was put in the file's place from hanging the open.
const openFlags = os.O_RDONLY | unix.O_NONBLOCK

func identify(_ string, info fs.FileInfo) fileID {
	stat := info.Sys().(*syscall.Stat_t)
	return fileID{device: uint64(stat.Dev), inode: stat.Ino} //nolint:unconvert // Dev's type varies
}

// onBlockDevice spares a local disk the question whether it is remote.
func (id fileID) onBlockDevice() bool { return unix.Major(id.device) != 0 }

// A lockedFile is a descriptor that has the system's lock. Each Lock has its
// own, since goroutines that share one do not exclude each other.
type lockedFile struct{ *os.File }

// flockFile returns nil, and no error, if the lock is taken.
func flockFile(path string, opts Options, wait bool) (*lockedFile, error) {
	how := unix.LOCK_EX
	if opts.Shared {
		how = unix.LOCK_SH
	}
	if !wait {
		how |= unix.LOCK_NB
	}
	file, err := disk.OpenFlocked(path, how)
	if errors.Is(err, unix.EWOULDBLOCK) && !wait {
		return nil, nil
	} else if err != nil {
		return nil, asReplaced(err)
	}
	return &lockedFile{file}, nil
}

// unlock does not leave it to Close: a child between fork and exec has a copy.
func (f *lockedFile) unlock() error {
	return errors.Join(disk.Flock(f.File, unix.LOCK_UN), f.Close())
}

// unlink deletes a locked file and then calls release. Whoever gets the lock
// next finds that its file is gone, and starts again.
func unlink(file target, release func() error) error {
	return errors.Join(os.Remove(file.resolved), release())
}

func hasOtherNames(file *lockedFile) bool {
	info, err := file.Stat()
	return err != nil || disk.HasOtherNames(info)
}
