package disk

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// IsRemote reports whether path, or else the nearest directory above it that
// exists, is on a kind of file system that other hosts may mount too.
func IsRemote(path string) bool {
	var stat unix.Statfs_t
	for RetryInterrupted(func() error { return unix.Statfs(path, &stat) }) != nil {
		if path == Parent(path) {
			return false
		}
		path = Parent(path)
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
		if _, err := askServer(each, 0); isGone(err) {
			return nil // and now known to be
		} else if err != nil {
			return err
		}
	}
	return nil
}

// askers is how many questions RefreshTree has on their way to the server.
const askers = 16

// RefreshTree is [Refresh] for dir and all below it that this user may look at, so
// that a tool which starts next sees what other hosts have left there. It asks
// once for each file, and follows no link.
func RefreshTree(ctx context.Context, dir string) error {
	if !IsRemote(dir) {
		return nil
	}
	if err := Refresh(dir); err != nil {
		return err
	}
	for level := []string{dir}; len(level) > 0; {
		below := make([][]string, len(level))
		err := inParallel(ctx, askers, len(level), func(i int) (err error) {
			if below[i], err = refreshAndList(level[i]); isGone(err) || errors.Is(err, fs.ErrPermission) {
				return nil
			}
			return err
		})
		if err != nil {
			return err
		}
		level = slices.Concat(below...)
	}
	return nil
}

func refreshAndList(path string) (paths []string, err error) {
	if isDir, err := askServer(path, unix.AT_SYMLINK_NOFOLLOW); !isDir {
		return nil, err
	}
	entries, err := os.ReadDir(path)
	for _, entry := range entries {
		paths = append(paths, path+"/"+entry.Name())
	}
	return paths, err
}

// askServer replaces the cached attributes of path.
func askServer(path string, flags int) (isDir bool, err error) {
	var stat unix.Statx_t
	err = RetryInterrupted(func() error {
		return unix.Statx(unix.AT_FDCWD, path, flags|unix.AT_STATX_FORCE_SYNC, unix.STATX_BASIC_STATS, &stat)
	})
	if err != nil && !errors.Is(err, unix.ENOSYS) { // a sandbox, whose caches are its own affair
		return false, &fs.PathError{Op: "refresh", Path: path, Err: err}
	}
	return stat.Mode&unix.S_IFMT == unix.S_IFDIR, nil
}

func isGone(err error) bool {
	return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ESTALE)
}

// lineage returns path, its parent, and so on up to the root or to ".".
func lineage(path string) []string {
	paths := []string{path}
	for parent := Parent(path); parent != path; parent = Parent(path) {
		path, paths = parent, append(paths, parent)
	}
	return paths
}
