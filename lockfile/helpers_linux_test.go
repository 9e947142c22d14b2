package lockfile_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/procsafe/procsafe/internal/testkit"
	"github.com/procsafe/procsafe/lockfile"
)

var helpers = testkit.Helpers{"hold": holdHelper, "stress": stressHelper, "full": fullDiskHelper, "do": doHelper}

// holdHelper takes the lock args[0], as the other arguments say, and keeps it
// until its input ends. It prints "waiting", then "held" or the error.
func holdHelper(args []string) int {
	opts := lockfile.Options{
		Shared:  slices.Contains(args, "shared"),
		NoWait:  slices.Contains(args, "nowait"),
		Inherit: slices.Contains(args, "inherit"),
		Purpose: "helper",
		OnWait:  func(lockfile.Holder) { fmt.Println("waiting") },
	}
	for _, arg := range args[1:] {
		if err := prepareHelper(arg); err != nil {
			fmt.Println("cannot prepare:", err)
			return 1
		}
	}
	acquire := lockfile.Acquire
	if slices.Contains(args, "slot") {
		acquire = func(ctx context.Context, dir string, opts lockfile.Options) (*lockfile.Lock, error) {
			return lockfile.AcquireSlot(ctx, dir, 2, opts)
		}
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	inputEnded := make(chan struct{})
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		if slices.Contains(args, "linger") { // gives up, and lives on
			cancel()
			return
		}
		close(inputEnded)
	}()
	lock, err := acquire(ctx, args[0], opts)
	if errors.Is(err, context.Canceled) {
		fmt.Println("gave up")
		time.Sleep(testkit.Patience)
	}
	if err != nil {
		fmt.Printf("unsupported=%t %v\n", errors.Is(err, errors.ErrUnsupported), err)
		return 1
	}
	if slices.Contains(args, "bequeath") {
		heir := exec.Command("cat")
		heir.Stdin, heir.ExtraFiles = os.NewFile(3, "heir"), []*os.File{lock.File()}
		if err := heir.Start(); err != nil {
			fmt.Println(err)
			return 1
		}
	}
	fmt.Println("held")
	<-inputEnded
	if lock.Release() != nil {
		return 1
	}
	return 0
}

const sharedGroup = 60000

func prepareHelper(arg string) error {
	name, value, _ := strings.Cut(arg, "=")
	number, _ := strconv.Atoi(value)
	switch name {
	case "user":
		syscall.Umask(0o077)
		return errors.Join(syscall.Setgroups([]int{sharedGroup}), syscall.Setgid(number), syscall.Setuid(number))
	case "no-range-locks":
		for _, command := range []uint32{unix.F_OFD_GETLK, unix.F_OFD_SETLK, unix.F_OFD_SETLKW} {
			if err := testkit.FailFcntl(command, unix.EINVAL); err != nil {
				return err
			}
		}
	case "flock-errno":
		return testkit.FailSyscall(unix.SYS_FLOCK, unix.Errno(number))
	}
	return nil
}

// A process is another user of a lock.
type process struct {
	cmd   *exec.Cmd
	input io.Closer
	lines *bufio.Scanner
}

func startCmd(t *testing.T, cmd *exec.Cmd) *process {
	t.Helper()
	input, err := cmd.StdinPipe()
	require.NoError(t, err)
	output, err := cmd.StdoutPipe()
	require.NoError(t, err)
	cmd.Stderr = os.Stderr
	require.NoError(t, cmd.Start())
	p := &process{cmd, input, bufio.NewScanner(output)}
	t.Cleanup(p.kill)
	return p
}

// start runs holdHelper and requires its first line.
func start(t *testing.T, first string, args ...string) *process {
	t.Helper()
	p := startCmd(t, testkit.Helper("hold", args...))
	p.expect(t, first)
	return p
}

// outcome runs holdHelper to its end and returns what it said.
func outcome(t *testing.T, args ...string) string {
	t.Helper()
	out, _ := testkit.Helper("hold", args...).Output() // a refusal exits with 1
	if strings.HasPrefix(string(out), "cannot prepare") {
		t.Skip(string(out))
	}
	return strings.TrimSpace(string(out))
}

func (p *process) expect(t *testing.T, line string) {
	t.Helper()
	p.lines.Scan()
	require.Equal(t, line, p.lines.Text())
}

func (p *process) release(t *testing.T) {
	t.Helper()
	require.NoError(t, p.input.Close())
	require.NoError(t, p.cmd.Wait())
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill()
	_ = p.cmd.Wait()
}

func (p *process) stop(t *testing.T) {
	t.Helper()
	require.NoError(t, p.cmd.Process.Signal(syscall.SIGSTOP))
	var info unix.Siginfo
	require.NoError(t, unix.Waitid(unix.P_PID, p.cmd.Process.Pid, &info, unix.WSTOPPED, nil))
}

func eventually(t *testing.T, condition func() bool, what string) {
	t.Helper()
	require.Eventually(t, condition, testkit.Patience, time.Millisecond, what)
}
