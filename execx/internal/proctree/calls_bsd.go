//go:build unix && !linux

package proctree

import (
	"errors"
	"syscall"

	"github.com/procsafe/procsafe/internal/proctable"
)

// pidfd is Linux's alone. Here the leader is reaped as soon as it exits.
type pidfd struct{}

func openPidfd(int) pidfd                      { return pidfd{} }
func (pidfd) exitsSoon() bool                  { return false }
func (pidfd) awaitExit(int) bool               { return false }
func (pidfd) signalGroup(syscall.Signal) error { return errors.ErrUnsupported }
func (pidfd) close()                           {}

func signalProcess(proctable.Process, syscall.Signal) error { return errors.ErrUnsupported }

// Cgroups are Linux's alone, and so is a death signal that follows a thread.
type cgroup struct{ dir string }

func newCgroup(string, string, *syscall.SysProcAttr) (*cgroup, error) {
	return nil, errors.ErrUnsupported
}

func (*cgroup) members() []int { return nil }
func (*cgroup) kill()          {}
func (*cgroup) remove()        {}

func hasDeathSignal(*syscall.SysProcAttr) bool { return false }
