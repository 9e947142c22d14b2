//go:build linux

package syncmodel

import (
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/procsafe/procsafe/e2e/internal/fileops"
	"github.com/procsafe/procsafe/internal/testkit"
)

// A Sync is stopped just before a change to a file, by whichever of its processes: with -at:N before its Nth, and
// with -after:N before the Nth from its first in the work tree. A Sync that makes fewer is not stopped.
// All its processes are killed; with -alone only the driver is; with -cancel the context is cancelled.
func (a action) stops() bool { return a.value("-at:")+a.value("-after:") != "" }

// submit is a helper that becomes the program in args, each of whose changes then waits for the test.
func submit(args []string) int {
	const socket = 3
	syscall.CloseOnExec(socket)
	err := fileops.Submit(socket, fileops.TreeChanges)
	if err == nil {
		err = syscall.Exec(args[0], args, os.Environ())
	}
	fmt.Fprintln(os.Stderr, err)
	return 1
}

// runAndStop returns when the driver has ended, and reports whether the moment came. Orphans run on.
func (w *world) runAndStop(cmd *exec.Cmd, a action) (hit bool, err error) {
	sockets, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	w.check(err)
	defer unix.Close(sockets[0])
	theirs := os.NewFile(uintptr(sockets[1]), "socket")
	helper := testkit.Helper("submit", cmd.Args...)
	cmd.Path, cmd.Args, cmd.ExtraFiles = helper.Path, helper.Args, []*os.File{theirs}
	w.check(cmd.Start())
	w.check(theirs.Close())
	pid := cmd.Process.Pid
	listener, err := fileops.Listen(sockets[0], pid, fileops.TreeChanges)
	if err != nil {
		testkit.Unavailable(w.t, fmt.Sprint("a Sync cannot be stopped at a chosen change: ", err, ", ", cmd.Wait()))
	}

	var mu sync.Mutex
	ended, counting := false, a.value("-at:") != ""
	left, _ := strconv.Atoi(a.value("-at:") + a.value("-after:"))
	var moment fileops.Op
	gone := make(chan error, 1)
	w.orphans = append(w.orphans, gone)
	go func() {
		gone <- listener.Serve(func(op fileops.Op) unix.Errno {
			mu.Lock()
			defer mu.Unlock()
			counting = counting || op.Under(w.dir) && op.Path != w.dir && !strings.Contains(op.Path+"/", "/.git/")
			if counting && !ended && op.Under(w.home) {
				if left--; left == 0 {
					hit, moment = true, op
					stop(pid, a)
				}
			}
			return 0
		})
	}()
	// The driver stays unreaped, and so keeps its id, for as long as it may be signalled.
	for unix.Waitid(unix.P_PID, pid, new(unix.Siginfo), unix.WEXITED|unix.WNOWAIT, nil) == unix.EINTR {
		pause()
	}
	mu.Lock()
	ended = true
	mu.Unlock()
	if hit {
		w.logf("  stopped before %s", moment)
	}
	return hit, cmd.Wait()
}

func stop(driver int, a action) {
	switch {
	case a.has("-cancel"):
		_ = syscall.Kill(driver, syscall.SIGTERM)
		// A slow disk. Without it, so small a checkout is over before the cancel reaches git.
		time.Sleep(20 * time.Millisecond)
	case a.has("-alone"):
		_ = syscall.Kill(driver, syscall.SIGKILL)
	default:
		testkit.KillTree(driver)
	}
}

func pause() { time.Sleep(time.Millisecond) }
