//go:build !linux

package statelock

import "syscall"

const canDieWithRunner = false

func dyingWithRunner(attr *syscall.SysProcAttr) *syscall.SysProcAttr { return attr }
