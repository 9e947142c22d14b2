// Package volume makes small file systems for tests to ruin: a tmpfs that can
// fill up, and a disk image that can lose its power. Use it only in a mount
// namespace of the test's own.
package volume

import (
	"fmt"
	"os"
	"os/exec"

	"golang.org/x/sys/unix"
)

// A Volume is a mounted file system that can return to a saved state.
type Volume interface {
	// Save remembers the content. Nothing may be using the volume.
	Save() error
	// Restore replaces the volume with what was saved.
	Restore() error
}

const roomy = "size=256m,nr_inodes=64k"

// A Tmpfs is a [Volume] in memory. Restoring it keeps modification times, but
// neither inode numbers nor change times.
type Tmpfs struct{ dir, saved string }

// NewTmpfs mounts an empty tmpfs on dir, and will save it beside dir.
func NewTmpfs(dir string) (*Tmpfs, error) {
	t := &Tmpfs{dir: dir, saved: dir + ".saved"}
	return t, t.mount(0, roomy)
}

// Save implements [Volume].
func (t *Tmpfs) Save() error { return run("cp", "-a", t.dir, t.saved) }

// Restore implements [Volume].
func (t *Tmpfs) Restore() error {
	if err := unmount(t.dir); err != nil {
		return err
	}
	if err := t.mount(0, roomy); err != nil {
		return err
	}
	return run("cp", "-a", t.saved+"/.", t.dir)
}

// FillBytes shrinks the volume to the bytes in use, of which there must be some.
func (t *Tmpfs) FillBytes() error {
	return t.shrink(func(stat unix.Statfs_t) string { return fmt.Sprint("nr_blocks=", stat.Blocks-stat.Bfree) })
}

// FillInodes shrinks the volume to the inodes in use.
func (t *Tmpfs) FillInodes() error {
	return t.shrink(func(stat unix.Statfs_t) string { return fmt.Sprint("nr_inodes=", stat.Files-stat.Ffree) })
}

// MakeRoom undoes FillBytes and FillInodes.
func (t *Tmpfs) MakeRoom() error { return t.mount(unix.MS_REMOUNT, roomy) }

func (t *Tmpfs) shrink(limit func(unix.Statfs_t) string) (err error) {
	// The kernel refuses a limit that a write under way has just passed.
	for range 100 {
		var stat unix.Statfs_t
		if err := unix.Statfs(t.dir, &stat); err != nil {
			return err
		}
		if err = t.mount(unix.MS_REMOUNT, limit(stat)); err == nil {
			break
		}
	}
	return err
}

func (t *Tmpfs) mount(flags uintptr, options string) error {
	return os.NewSyscallError("mount tmpfs", unix.Mount("tmpfs", t.dir, "tmpfs", flags, options))
}

func unmount(dir string) error {
	return os.NewSyscallError("unmount", unix.Unmount(dir, unix.MNT_DETACH))
}

func run(program string, args ...string) error {
	if out, err := exec.Command(program, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", program, err, out)
	}
	return nil
}
