//go:build !unix

package gitguard

import "syscall"

func hasTerminal() bool { return false }

func withoutTerminal() *syscall.SysProcAttr { return nil }
