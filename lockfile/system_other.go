//go:build !unix

package lockfile

import (
	"errors"
	"fmt"
	"hash/crc64"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/gofrs/flock"
)

const openFlags = os.O_RDONLY

// identify lets the resolved name stand in for an inode number.
func identify(path string, _ fs.FileInfo) fileID {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		path = resolved
	}
	return fileID{inode: crc64.Checksum([]byte(strings.ToLower(path)), crc64.MakeTable(crc64.ECMA))}
}

// A lockedFile is a handle that has the system's lock.
type lockedFile struct {
	*flock.Flock
	File *os.File // nil: no child inherits it
}

// flockFile returns nil, and no error, if the lock is taken.
func flockFile(path string, opts Options, wait bool) (_ *lockedFile, err error) {
	file, got := flock.New(path, flock.SetFlag(openFlags)), true
	switch {
	case opts.Inherit:
		err = fmt.Errorf("a child cannot inherit a lock on this system: %w", errors.ErrUnsupported)
	case opts.Shared && wait:
		err = file.RLock()
	case opts.Shared:
		got, err = file.TryRLock()
	case wait:
		err = file.Lock()
	default:
		got, err = file.TryLock()
	}
	if !got || err != nil {
		return nil, asReplaced(err)
	}
	return &lockedFile{Flock: file}, nil
}

func (f *lockedFile) unlock() error { return f.Unlock() }

// unlink must call release first. That is safe, since Windows deletes no file
// that anybody has open.
func unlink(file target, release func() error) error {
	const sharingViolation = syscall.Errno(32)
	err := errors.Join(release(), os.Remove(file.resolved))
	if errors.Is(err, sharingViolation) {
		return ErrLocked
	}
	return err
}

func hasOtherNames(*lockedFile) bool { return false }

func (fileID) onBlockDevice() bool { return false }
