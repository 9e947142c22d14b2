//go:build unix

package statelock

import (
	"os"
	"syscall"
)

func uidOf(attr *syscall.SysProcAttr) int {
	if attr != nil && attr.Credential != nil {
		return int(attr.Credential.Uid)
	}
	return os.Getuid()
}
