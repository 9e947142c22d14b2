package testkit

import (
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

const ownMountsVariable = "PROCSAFE_TEST_OWN_MOUNTS"

// InOwnMounts reports whether the test runs in a mount namespace of its own. If
// not, it runs the test again in one, and the caller returns.
func InOwnMounts(t *testing.T) bool {
	t.Helper()
	if os.Getenv(ownMountsVariable) == t.Name() {
		return true
	}
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	pattern := "^" + strings.ReplaceAll(regexp.QuoteMeta(t.Name()), "/", "$/^") + "$"
	cmd := exec.Command(self, slices.Concat(os.Args[1:], []string{"-test.v=true", "-test.count=1", "-test.testlogfile=", "-test.run=" + pattern})...)
	cmd.Env = append(os.Environ(), ownMountsVariable+"="+t.Name())
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: unix.CLONE_NEWNS} // which makes every mount private
	out, err := cmd.CombinedOutput()
	switch {
	case cmd.ProcessState == nil:
		t.Skipf("needs the privilege to make a mount namespace: %v", err)
	case err != nil:
		t.Fatalf("%v\n%s", err, out)
	case strings.Contains(string(out), "\n--- SKIP"):
		t.Skipf("%s", out)
	}
	t.Logf("%s", out)
	return false
}

// Tmpfs mounts one with the options until the test ends. Call [InOwnMounts] first.
func Tmpfs(t *testing.T, options string) string {
	t.Helper()
	if os.Getenv(ownMountsVariable) == "" {
		t.Fatal("a test mounts only in a namespace of its own")
	}
	dir := t.TempDir()
	if err := unix.Mount("tmpfs", dir, "tmpfs", 0, options); err != nil {
		t.Skipf("needs the privilege to mount: %v", err)
	}
	t.Cleanup(func() { _ = unix.Unmount(dir, unix.MNT_DETACH) }) // or else it ends with the namespace
	return dir
}
