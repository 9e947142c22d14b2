//go:build unix

package modules

import (
	_ "embed" // for the script
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/internal/tf"
)

//go:embed git.sh
var standIn string

// installStandIn makes dir/git, and returns what frees its resources.
func installStandIn(dir string) (remove func(), err error) {
	if _, err := exec.LookPath("/bin/sh"); err != nil {
		return nil, err
	}
	if err := disk.Mkdir(dir, 0o700); err != nil {
		return nil, err
	}
	path := filepath.Join(dir, "git")
	script := strings.Replace(standIn, "@HOME@", tf.JoinWords([]string{dir}), 1)
	// A child that was forked meanwhile would have the file open, and make it "busy".
	syscall.ForkLock.RLock()
	err = os.WriteFile(path, []byte(script), 0o700)
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, err
	}
	if _, err := exec.LookPath(path); err != nil {
		return installInMemory(path, script)
	}
	return func() {}, nil
}

// makePipe is for this user alone: a request can hold a URL with a password.
func makePipe(path string) error { return unix.Mkfifo(path, 0o600) }
