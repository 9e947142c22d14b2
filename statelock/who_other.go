//go:build !unix

package statelock

import (
	"os"
	"syscall"
)

func uidOf(*syscall.SysProcAttr) int { return os.Getuid() }
