package execx

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/procsafe/procsafe/internal/testkit"
)

const (
	confinedVariable = "EXECX_TEST_CONFINED"
	cannotConfine    = 77
	nobody           = 65534
)

// The steps that confine can take. The mounts affect its own namespace only.
var confinements = map[string]func() error{
	"own proc": func() error { return mount("proc", "/proc", "") },
	"hidepid":  func() error { return mount("proc", "/proc", "hidepid=2") },
	"no proc":  func() error { return mount("tmpfs", "/proc", "") },
	"old proc": func() error { return nil },
	"no shell": func() error { return unix.Mount(os.DevNull, "/bin/sh", "", unix.MS_BIND, "") },
	"no pidfd": func() error { return testkit.FailSyscall(unix.SYS_PIDFD_OPEN, unix.ENOSYS) },
	"no kill":  func() error { return unix.Prctl(unix.PR_CAPBSET_DROP, unix.CAP_KILL, 0, 0, 0) },
	"cgroup":   mountCgroups,
	"alone":    func() error { return nil },
	"nobody":   func() error { return also(syscall.Setgid(nobody), syscall.Setuid(nobody)) },
}

// mountCgroups shows the cgroup of this process as the root, in its own namespaces.
func mountCgroups() error {
	return errors.Join(unix.Unshare(unix.CLONE_NEWCGROUP), mount("proc", "/proc", ""), mount("cgroup2", "/sys/fs/cgroup", ""))
}

func mount(kind, dir, options string) error { return unix.Mount(kind, dir, kind, 0, options) }

// confine takes the steps in args[0] and becomes the program in args[1:].
func confine(args []string) int {
	runtime.LockOSThread() // a capability belongs to its thread
	for step := range strings.SplitSeq(args[0], "+") {
		if err := confinements[step](); err != nil {
			fmt.Println(step, err)
			return cannotConfine
		}
	}
	fmt.Println(syscall.Exec(args[1], args[1:], append(os.Environ(), confinedVariable+"="+args[0])))
	return 1
}

// rerun runs the tests that match pattern in a confined process. Unless it is only
// alone or loses pidfd, that is PID 1 of a new namespace.
func rerun(t *testing.T, steps, pattern string) {
	t.Helper()
	testkit.Slow(t)
	binary := testkit.Helper("confine").Path
	if strings.Contains(steps, "nobody") {
		binary = publicCopy(t, binary)
	}
	cmd := testkit.Helper("confine", steps, binary, "-test.v", "-test.timeout=3m", "-test.run="+pattern)
	cmd.Dir = "/"
	if steps != "no pidfd" && steps != "alone" {
		// With Unshareflags, package syscall makes every mount private.
		cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWPID, Unshareflags: unix.CLONE_NEWNS}
	}
	if strings.Contains(steps, "nobody") {
		cmd.Env = append(os.Environ(), "TMPDIR="+filepath.Dir(binary))
	}
	out, err := cmd.CombinedOutput()
	if cmd.ProcessState == nil || cmd.ProcessState.ExitCode() == cannotConfine {
		t.Skipf("needs the privilege to confine a process (%s): %v %s", steps, err, out)
	}
	require.NoError(t, err, "%s", out)
	if strings.Contains(string(out), "--- SKIP") {
		t.Skipf("%s", out)
	}
	require.Contains(t, string(out), "--- PASS")
}

func publicCopy(t *testing.T, binary string) string {
	dir, err := os.MkdirTemp("", "execx")
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	require.NoError(t, os.Chmod(dir, 0o777|os.ModeSticky))
	require.NoError(t, exec.Command("install", "-m", "755", binary, dir).Run())
	return filepath.Join(dir, filepath.Base(binary))
}

// confined reports whether the test runs confined. If not, it reruns the test
// under each of the given confinements.
func confined(t *testing.T, each ...string) bool {
	if slices.Contains(each, os.Getenv(confinedVariable)) {
		return true
	}
	t.Parallel()
	for _, steps := range each {
		pattern := "^" + t.Name() + "$"
		t.Run(steps, func(t *testing.T) { rerun(t, steps, pattern) })
	}
	return false
}
