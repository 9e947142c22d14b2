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

const (
	// O_NONBLOCK, so that a FIFO put in the file's place cannot hang the open.
	openFlags = os.O_RDONLY | unix.O_NONBLOCK
	noFollow  = unix.O_NOFOLLOW
)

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
	locked, err := openAndFlock(path, openFlags, how)
	if errors.Is(err, unix.EBADF) || errors.Is(err, unix.EIO) {
		// NFS locks exclusively only what is open for writing.
		locked, err = openAndFlock(path, openFlags|os.O_RDWR, how)
	}
	if errors.Is(err, unix.EWOULDBLOCK) && !wait {
		return nil, nil
	}
	return locked, asReplaced(err)
}

func openAndFlock(path string, flags, how int) (*lockedFile, error) {
	file, err := os.OpenFile(path, flags, 0)
	if err != nil {
		return nil, err
	}
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = unix.Flock(int(file.Fd()), how)
	}
	if err != nil {
		_ = file.Close() // err is the cause
		return nil, err
	}
	return &lockedFile{file}, nil
}

// unlock does not leave it to Close: a child between fork and exec has a copy.
func (f *lockedFile) unlock() error {
	return errors.Join(unix.Flock(int(f.Fd()), unix.LOCK_UN), f.Close())
}

// unlink deletes a locked file and then calls release. Whoever gets the lock
// next finds that its file is gone, and starts again.
func unlink(file target, release func() error) error {
	return errors.Join(os.Remove(file.resolved), release())
}

func hasOtherNames(file *lockedFile) bool {
	info, err := file.Stat()
	return err != nil || info.Sys().(*syscall.Stat_t).Nlink > 1
}

// shareLikeParent opens a new file or directory to those who may write to its
// parent, and so could replace it anyway. In a setgid parent, groupdir has done
// so. It does what it can: the lock works for its creator regardless.
func shareLikeParent(created *os.File) {
	dir, err := os.Stat(disk.Parent(created.Name()))
	if err != nil || dir.Mode()&(fs.ModeSetgid|0o020) != 0o020 || dir.Mode()&(fs.ModeSticky|0o002) == fs.ModeSticky|0o002 {
		return
	}
	info, err := created.Stat()
	if err != nil {
		return
	}
	var grant fs.FileMode
	if created.Chown(-1, int(dir.Sys().(*syscall.Stat_t).Gid)) == nil {
		grant |= 0o070
	}
	if dir.Mode()&0o002 != 0 {
		grant |= 0o077
	}
	if info.IsDir() {
		grant |= dir.Mode() & fs.ModeSticky
	} else {
		grant &^= 0o011
	}
	_ = created.Chmod(info.Mode() | grant)
}
