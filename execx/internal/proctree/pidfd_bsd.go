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
