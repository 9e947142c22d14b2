//go:build !unix

package gitguard

import "os/exec"

func leaveTerminal(*exec.Cmd) {}
