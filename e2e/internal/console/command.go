package console

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

// Output runs cmd and returns its trimmed stdout. An error carries its arguments and its stderr.
func Output(cmd *exec.Cmd) (string, error) {
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s %s: %w: %s", filepath.Base(cmd.Path), strings.Join(cmd.Args[1:], " "), err, &stderr)
	}
	return strings.TrimSpace(string(out)), err
}

// Nobody is the user and the group of [Unprivileged].
const Nobody = 65534

// Unprivileged returns the attributes of a command that must not be root's, which passes every
// check of permissions. They are empty unless root runs the tests.
func Unprivileged() *syscall.SysProcAttr {
	if os.Getuid() != 0 {
		return &syscall.SysProcAttr{}
	}
	return &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: Nobody, Gid: Nobody}}
}
