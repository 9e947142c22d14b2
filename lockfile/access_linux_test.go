package lockfile_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/procsafe/procsafe/internal/testkit"
	"github.com/procsafe/procsafe/lockfile"
)

// publicDir returns a directory that other users can reach.
func publicDir(t *testing.T, mode os.FileMode) string {
	dir := t.TempDir()
	require.NoError(t, os.Chmod(filepath.Dir(dir), 0o755))
	require.NoError(t, os.Chmod(dir, mode))
	t.Cleanup(func() { _ = os.Chmod(dir, 0o700) })
	return dir
}

// unprivileged is the argument that makes holdHelper subject to permissions.
func unprivileged() string {
	if os.Getuid() == 0 {
		return "user=60001"
	}
	return ""
}

func TestUnwritableDirectory(t *testing.T) {
	dir := publicDir(t, 0o555)
	for _, path := range []string{"lock", "below/lock"} {
		require.Regexp(t, "permission denied; .*writable directory", outcome(t, filepath.Join(dir, path), unprivileged()))
	}
}

func TestReadOnlyFileInReadOnlyDirectory(t *testing.T) {
	path := filepath.Join(publicDir(t, 0o755), "lock")
	require.NoError(t, os.WriteFile(path, []byte("data"), 0o444))
	require.NoError(t, errors.Join(os.Chmod(path, 0o444), os.Chmod(filepath.Dir(path), 0o555)))
	require.Equal(t, "held", outcome(t, path, "shared", "inherit", unprivileged()))
	reader := start(t, "held", path, "shared", unprivileged())
	writer := start(t, "waiting", path, unprivileged())
	require.NoFileExists(t, path+".procsafe")
	reader.release(t)
	writer.expect(t, "held")
}

func TestReaderWithoutWriteAccessLetsWriterGoFirst(t *testing.T) {
	path := filepath.Join(publicDir(t, 0o755), "lock")
	first := hold(t, path, shared)
	writer := enqueue(t, path, exclusive)
	require.NoError(t, errors.Join(os.Chmod(path, 0o444), os.Chmod(path+".procsafe", 0o444)))
	require.Contains(t, outcome(t, path, "nowait", unprivileged()), fmt.Sprint("pid ", os.Getpid()))
	second := start(t, "waiting", path, "shared", unprivileged())
	require.NoError(t, first.Release())
	require.NoError(t, writer.await(t).Release())
	second.expect(t, "held")
}

func TestTwoUsersOfOneGroup(t *testing.T) {
	for _, mode := range []os.FileMode{0o770, 0o770 | os.ModeSetgid, 0o770 | os.ModeSticky} {
		dir := publicDir(t, 0o700)
		if os.Getuid() != 0 || os.Chown(dir, 0, sharedGroup) != nil {
			t.Skip("only root can play two users")
		}
		require.NoError(t, os.Chmod(dir, mode))
		path := filepath.Join(dir, "new", "lock")
		require.Equal(t, "held", outcome(t, path, "user=60001"))
		require.Equal(t, "held", outcome(t, path+"2", "user=60002"))

		second := start(t, "held", path, "user=60002")
		require.Contains(t, outcome(t, path, "nowait", "user=60001"), fmt.Sprint("pid ", second.cmd.Process.Pid))
	}
}

func TestUmaskHoldsOutsideGroupDirectories(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o077))
	for _, mode := range []os.FileMode{0o755, 0o777 | os.ModeSticky} {
		path := filepath.Join(publicDir(t, mode), "lock")
		hold(t, path, exclusive)
		for _, created := range []string{path, path + ".procsafe"} {
			info, err := os.Stat(created)
			require.NoError(t, err)
			require.Equal(t, os.FileMode(0o600), info.Mode())
		}
	}
}

func TestFileSystemWithoutFlock(t *testing.T) {
	for _, errno := range []unix.Errno{unix.ENOLCK, unix.ENOSYS, unix.EOPNOTSUPP} {
		for _, mode := range []string{"exclusive", "inherit", "nowait", "slot"} {
			require.Regexp(t, "^unsupported=true .*does not support flock", outcome(t, tempLock(t), mode, fmt.Sprintf("flock-errno=%d", errno)))
		}
	}
}

func TestFullDisk(t *testing.T) {
	cmd := testkit.Helper("full", t.TempDir())
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
	out, err := cmd.Output()
	if exit := new(exec.ExitError); err != nil && !errors.As(err, &exit) || strings.HasPrefix(string(out), "cannot mount") {
		t.Skipf("needs a mount namespace of its own: %v %s", err, out)
	}
	require.NoError(t, err)
	require.Regexp(t, "^no blocks: <nil>\nsecond: .*already locked\nno inodes: .*no space left on device; free some space.*\nan idle side file makes room: <nil>\nand so does Remove: <nil> <nil>\n$", string(out))
}

func fullDiskHelper(args []string) int {
	dir := args[0]
	if err := unix.Mount("tmpfs", dir, "tmpfs", 0, "size=4k,nr_inodes=4"); err != nil {
		fmt.Println("cannot mount:", err)
		return 1
	}
	if err := os.WriteFile(dir+"/filler", make([]byte, 1<<20), 0o600); !errors.Is(err, unix.ENOSPC) {
		return 1
	}
	lock, err := lockfile.Acquire(context.Background(), dir+"/lock", exclusive)
	fmt.Println("no blocks:", err)
	fmt.Println("second:", probe(dir+"/lock", shared))
	fmt.Println("no inodes:", probe(dir+"/other", shared))
	_ = lock.Release()
	fmt.Println("an idle side file makes room:", probe(dir+"/other", shared))
	fmt.Println("and so does Remove:", lockfile.Remove(context.Background(), dir+"/other"), probe(dir+"/third", shared))
	return 0
}
