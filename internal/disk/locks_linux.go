package disk

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/procsafe/procsafe/internal/cmdutil"
)

// localLockOptions are the mount options that keep flock on one host. With
// local_lock=posix it still reaches the server.
var localLockOptions = []string{
	"nolock", "local_lock=all", "local_lock=flock", // NFS
	"nobrl",                 // SMB
	"localflock", "noflock", // Lustre
	"localflocks", // GFS2, OCFS2
}

// safeFUSE are the FUSE file systems that pass locks on to a server, or that
// no other host can mount. FUSE keeps the locks of the others on this host,
// and does not say so.
var safeFUSE = []string{"fuse.glusterfs", "fuse.ceph-fuse", "fuse.ceph", "fuse.juicefs", "fuse.fuse-overlayfs", "fuseblk"}

// CheckLocks returns an error that matches [errors.ErrUnsupported] if an flock
// at path would not exclude everyone who can reach it.
func CheckLocks(path string) error {
	path, stat, err := nearestExisting(path)
	if err != nil {
		return err
	}
	if file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0); err == nil {
		err = unix.Flock(int(file.Fd()), unix.LOCK_UN) // disturbs nobody
		_ = file.Close()                               // nothing was written
		if errors.Is(err, unix.ENOLCK) || errors.Is(err, errors.ErrUnsupported) {
			return fmt.Errorf("the file system does not support flock (%w); use one that does: %w", err, errors.ErrUnsupported)
		}
	}
	table, err := os.ReadFile("/proc/self/mountinfo")
	if kind, options, found := findMount(string(table), uint64(stat.Dev)); found { //nolint:unconvert // Dev's type varies
		return judgeMount(kind, options)
	}
	if !IsRemote(path) {
		return nil
	}
	return errors.Join(errors.New("it is a network volume, and /proc/self/mountinfo does not tell its mount options"), err)
}

// findMount looks a device up in the text of /proc/self/mountinfo.
func findMount(table string, device uint64) (kind string, options []string, found bool) {
	number := fmt.Sprintf("%d:%d", unix.Major(device), unix.Minor(device))
	for line := range strings.Lines(table) {
		// A space within a field is escaped, and the source may be empty.
		mount, fileSystem, _ := strings.Cut(strings.TrimSpace(line), " - ")
		before, after := strings.Split(mount, " "), strings.Split(fileSystem, " ")
		if len(before) > 2 && before[2] == number && len(after) > 2 {
			return after[0], strings.Split(after[2], ","), true
		}
	}
	return "", nil, false
}

func judgeMount(kind string, options []string) error {
	for _, option := range localLockOptions {
		if slices.Contains(options, option) {
			return fmt.Errorf("this %s volume is mounted with %s, so a lock excludes nobody on another host; mount it without that option, or use it from one host only: %w", kind, option, errors.ErrUnsupported)
		}
	}
	if kind == "9p" || kind == "virtiofs" || kind == "vboxsf" || strings.HasPrefix(kind, "fuse") && !slices.Contains(safeFUSE, kind) {
		return fmt.Errorf("a %s volume is not known to pass locks on to other hosts or sandboxes; use it from one only, or choose another volume: %w", kind, errors.ErrUnsupported)
	}
	return nil
}

// LockWasLost asks the server whether the flock on file still stands. NFS v4
// shows a lost lock in one way only: it fails reads and writes on that
// descriptor, if they are not served from the cache.
func LockWasLost(file *os.File) (bool, error) {
	var readErr error
	// Control fails only if the file is closed, which leaves nothing to ask with.
	_ = cmdutil.Control(file, func(fd int) error {
		if _, readErr = unix.FcntlInt(uintptr(fd), unix.F_SETFL, unix.O_DIRECT); readErr == nil {
			readErr = RetryInterrupted(func() error {
				_, err := unix.Pread(fd, make([]byte, 1), 0)
				return err
			})
		}
		return nil
	})
	switch {
	case errors.Is(readErr, unix.EIO):
		return true, nil
	case readErr == nil, errors.Is(readErr, unix.EINVAL): // another kind of volume, which has no such read
		return false, nil
	}
	return false, &fs.PathError{Op: "read", Path: file.Name(), Err: readErr}
}

func nearestExisting(path string) (_ string, stat unix.Stat_t, err error) {
	for _, path = range lineage(path) {
		err = RetryInterrupted(func() error { return unix.Stat(path, &stat) })
		if err == nil {
			return path, stat, nil
		}
		if !errors.Is(err, unix.ENOENT) {
			break
		}
	}
	return "", stat, &fs.PathError{Op: "stat", Path: path, Err: err}
}
