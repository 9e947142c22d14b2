package volume

import (
	"errors"
	"io/fs"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/procsafe/procsafe/internal/groupdir"
)

// IsRemote reports whether path, or else the nearest directory above it that
// exists, is on a kind of file system that other hosts may mount too.
func IsRemote(path string) bool {
	var stat unix.Statfs_t
	for retryInterrupted(func() error { return unix.Statfs(path, &stat) }) != nil {
		if path == groupdir.Parent(path) {
			return false
		}
		path = groupdir.Parent(path)
	}
	switch uint32(stat.Type) {
	case unix.NFS_SUPER_MAGIC, unix.CIFS_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC, unix.CEPH_SUPER_MAGIC, unix.FUSE_SUPER_MAGIC, unix.V9FS_MAGIC:
		return true
	}
	return false
}

// Refresh makes this host forget what it has cached about path: whether it
// exists, its attributes and, for a directory, the names in it. Without that,
// NFS can deny for a minute what another host has created, or show what it has
// removed. Call it after taking a lock and before looking. A missing path is
// no error.
//
// NFS v3 knows that a directory has changed only by its time, so a name that
// appeared within the same clock tick as the change before can stay hidden.
// Only the operation that creates a name is sure to tell.
func Refresh(path string) error {
	if !IsRemote(path) {
		return nil
	}
	// A host drops the names of a directory once it sees that it has changed.
	for _, each := range slices.Backward(lineage(path)) {
		if each == path {
			// To refuse an existing name, link asks the server about it whatever
			// the directory's time says. It never succeeds on a directory.
			_ = unix.Link("/", path)
		}
		var stat unix.Statx_t
		err := retryInterrupted(func() error {
			return unix.Statx(unix.AT_FDCWD, each, unix.AT_STATX_FORCE_SYNC, unix.STATX_BASIC_STATS, &stat)
		})
		switch {
		case errors.Is(err, unix.ENOENT), errors.Is(err, unix.ENOTDIR), errors.Is(err, unix.ESTALE):
			return nil // gone, and now known to be
		case errors.Is(err, unix.ENOSYS):
			return nil // a sandbox, whose caches are its own affair
		case err != nil:
			return &fs.PathError{Op: "refresh", Path: each, Err: err}
		}
	}
	return nil
}

// lineage returns path, its parent, and so on up to the root or to ".".
func lineage(path string) []string {
	paths := []string{path}
	for parent := groupdir.Parent(path); parent != path; parent = groupdir.Parent(path) {
		path, paths = parent, append(paths, parent)
	}
	return paths
}
