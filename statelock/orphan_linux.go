package statelock

import (
	"cmp"
	"syscall"
)

const canDieWithRunner = true

// dyingWithRunner has the kernel kill the tool when this process ends.
func dyingWithRunner(attr *syscall.SysProcAttr) *syscall.SysProcAttr {
	attr = cmp.Or(attr, &syscall.SysProcAttr{})
	attr.Pdeathsig = syscall.SIGKILL
	return attr
}
