//go:build unix && !linux

package proctree

import (
	"errors"
	"syscall"
)

// Cgroups are Linux's alone, and so is a death signal that follows a thread.
type cgroup struct{ dir string }

func newCgroup(string, string, *syscall.SysProcAttr) (*cgroup, error) {
	return nil, errors.ErrUnsupported
}

func (*cgroup) members() []int { return nil }
func (*cgroup) kill()          {}
func (*cgroup) remove()        {}

func hasDeathSignal(*syscall.SysProcAttr) bool { return false }
