package proctree

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/procsafe/procsafe/internal/proctable"
)

// A cgroup holds one run. The methods of a nil one do nothing.
type cgroup struct {
	dir  string
	file *os.File // nil in a watchdog
}

// newCgroup makes one, and has the kernel start the command in it: moved there
// later, it could have forked already.
func newCgroup(parent, name string, attr *syscall.SysProcAttr) (*cgroup, error) {
	if attr.UseCgroupFD {
		return nil, errors.New("SysProcAttr.UseCgroupFD is set too: use one of them")
	}
	var volume unix.Statfs_t
	if err := unix.Statfs(parent, &volume); err != nil {
		return nil, &fs.PathError{Op: "statfs", Path: parent, Err: err}
	}
	if volume.Type != unix.CGROUP2_SUPER_MAGIC {
		return nil, fmt.Errorf("%s is not a cgroup v2 directory", parent)
	}
	dir, err := filepath.Abs(filepath.Join(parent, name))
	if err == nil {
		err = os.Mkdir(dir, 0o755)
	}
	if err != nil {
		return nil, fmt.Errorf("it must be delegated to this user: %w", err)
	}
	file, err := os.Open(dir)
	if err != nil {
		return nil, errors.Join(err, os.Remove(dir))
	}
	attr.UseCgroupFD, attr.CgroupFD = true, int(file.Fd())
	return &cgroup{dir, file}, nil
}

// dirs returns the cgroup and those that the run has made in it, parents first.
func (c *cgroup) dirs() (dirs []string) {
	if c == nil {
		return nil
	}
	_ = filepath.WalkDir(c.dir, func(path string, entry fs.DirEntry, err error) error { // they come and go
		if err == nil && entry.IsDir() {
			dirs = append(dirs, path)
		}
		return nil
	})
	return dirs
}

func (c *cgroup) members() (pids []int) {
	for _, dir := range c.dirs() {
		pids = append(pids, proctable.ReadPIDs(filepath.Join(dir, "cgroup.procs"))...) // kill reaches any that is missed
	}
	return pids
}

func (c *cgroup) kill() {
	if c != nil {
		// It fails before Linux 5.14, where each member is still killed by its pid.
		_ = os.WriteFile(filepath.Join(c.dir, "cgroup.kill"), []byte("1"), 0)
	}
}

// remove leaves a cgroup that still has a process, as under Leftovers: Keep.
func (c *cgroup) remove() {
	for _, dir := range slices.Backward(c.dirs()) {
		_ = os.Remove(dir)
	}
	if c != nil && c.file != nil {
		_ = c.file.Close()
	}
}

func hasDeathSignal(attr *syscall.SysProcAttr) bool { return attr.Pdeathsig != 0 }
