package execx

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/procsafe/procsafe/internal/testkit"
)

const megabyte = 1 << 20

// eater touches args[0] megabytes, 100 in a second, and holds them a while.
// They are those of the file args[1], if given. SIGTERM makes it print how far
// it has come.
func eater(args []string) int {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, unix.SIGTERM)
	size, _ := strconv.Atoi(args[0])
	fd, flags := -1, unix.MAP_PRIVATE|unix.MAP_ANON
	if len(args) > 1 {
		fd, _ = unix.Open(args[1], unix.O_RDWR, 0)
		flags = unix.MAP_SHARED
	}
	memory, err := unix.Mmap(fd, 0, size*megabyte, unix.PROT_READ|unix.PROT_WRITE, flags)
	if err != nil {
		return 1
	}
	pace := time.Tick(10 * time.Millisecond)
	for eaten := range size + 120 { // it holds them over two samples
		for at := eaten * megabyte; eaten < size && at < (eaten+1)*megabyte; at += 4096 {
			memory[at] = 1
		}
		select {
		case <-signals:
			fmt.Print(eaten)
			return 0
		case <-pace:
		}
	}
	return 0
}

func TestMaxMemoryStopsTheTreePolitely(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	eat := quoted(testkit.Helper("eater", "400"))
	cmd, out := exec.Command("sh", "-c", "setsid "+eat+"; true"), NewCapture(0)
	cmd.Stdout = out
	result, err := Run(t.Context(), cmd, Options{MaxMemory: 150 * megabyte})
	require.ErrorIs(t, err, ErrMemoryLimit)
	require.NotErrorIs(t, err, context.Canceled)
	require.NotErrorIs(t, err, context.DeadlineExceeded)
	require.Equal(t, Result{ExitCode: -1, OutOfMemory: true}, outcome(result))
	require.Greater(t, result.PeakMemory, int64(150*megabyte))
	eaten, err := strconv.Atoi(out.String())
	require.NoError(t, err, "the handler did not run")
	require.Less(t, eaten, 400)
}

func TestMaxMemoryOutlastsAProcessThatCannotBeRead(t *testing.T) {
	if !confined(t, "own proc") {
		return
	}
	for _, entry := range []string{"environ", "stat"} {
		s := newStage(t)
		s.startPlain(s.actorCmd("stuck", "stays"), "stuck")
		hangs := filepath.Join(t.TempDir(), "fifo")
		require.NoError(t, unix.Mkfifo(hangs, 0o600))
		writer, err := os.OpenFile(hangs, os.O_RDWR, 0)
		require.NoError(t, err)
		path := fmt.Sprintf("/proc/%d/%s", s.players["stuck"].Pid, entry)
		require.NoError(t, unix.Mount(hangs, path, "", unix.MS_BIND, ""))

		script := "while " + quoted(testkit.Helper("eater", "100")) + "; do :; done"
		_, err = Run(t.Context(), exec.Command("sh", "-c", script), Options{MaxMemory: 50 * megabyte, Timeout: long})
		require.ErrorIs(t, err, ErrMemoryLimit)
		require.NoError(t, unix.Unmount(path, unix.MNT_DETACH))
		require.NoError(t, writer.Close())
	}
}

func TestSharedPagesCountOnce(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	file := filepath.Join(t.TempDir(), "shared")
	require.NoError(t, os.WriteFile(file, make([]byte, 100*megabyte), 0o600))
	eat := quoted(testkit.Helper("eater", "100", file))
	result, err := Run(t.Context(), exec.Command("sh", "-c", "for i in 1 2 3 4; do "+eat+" & done; wait"), Options{MaxMemory: 300 * megabyte})
	require.NoError(t, err)
	require.Greater(t, result.PeakMemory, int64(90*megabyte))
}

func TestUsageIsReportedWithoutALimit(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	eat := quoted(testkit.Helper("eater", "80"))
	result, err := Run(t.Context(), exec.Command("sh", "-c", eat+" & "+eat+"; wait"), Options{})
	require.NoError(t, err)
	require.Greater(t, result.PeakMemory, int64(160*megabyte), "the two add up")
	require.Positive(t, result.CPU)

	result, err = Run(t.Context(), exec.Command("true"), Options{})
	require.NoError(t, err)
	require.Positive(t, result.PeakMemory)
	require.Less(t, result.PeakMemory, int64(20*megabyte), "the runner's own memory does not count")
}

func TestNothingEscapesACgroup(t *testing.T) {
	if !confined(t, "cgroup") {
		return
	}
	delegated, err := os.MkdirTemp("/sys/fs/cgroup", "execx-test")
	if err != nil {
		t.Skipf("needs to make a cgroup: %v", err)
	}
	t.Cleanup(func() { require.NoError(t, os.Remove(delegated), "the run's own cgroup is left") })
	for _, cgroup := range []string{"", delegated} {
		s := newStage(t)
		script := "(setsid BARE ACTOR daemon stays QUIET &); exec ACTOR leader obeys"
		p := s.start(s.sh(script), Options{Grace: short, Cgroup: cgroup}, "leader", "daemon")
		p.Stop()
		require.False(t, stopped(t, p).Survivors)
		require.Equal(t, cgroup == "", s.alive("daemon"))
	}

	s := newStage(t)
	script := "(setsid BARE ACTOR daemon obeys QUIET &); exec ACTOR leader obeys"
	s.watched(job{Script: script, Cgroup: delegated, Grace: NoEscalation}, "leader", "daemon")
	s.send("runner", unix.SIGKILL)
	s.hear("leader terminated", "daemon terminated")
	s.awaitDeath("watchdog") // it is none of the run's, and does not wait for itself
}

func TestUnusableCgroupStartsNothing(t *testing.T) {
	for _, dir := range []string{t.TempDir(), "/no/such/directory"} {
		cmd := exec.Command("true")
		_, err := Run(t.Context(), cmd, Options{Cgroup: dir})
		require.ErrorContains(t, err, dir)
		require.Nil(t, cmd.Process)
	}
}

func TestPdeathsigOutlivesTheStartingThread(t *testing.T) {
	s := newStage(t)
	// A goroutine that ends while locked ends its thread, unless that is the main one.
	var onDoomedThread func(func())
	onDoomedThread = func(start func()) {
		thread := make(chan int)
		go func() {
			runtime.LockOSThread()
			if unix.Gettid() == os.Getpid() {
				onDoomedThread(start)
				runtime.UnlockOSThread()
				close(thread)
				return
			}
			start()
			thread <- unix.Gettid()
		}()
		task := fmt.Sprint("/proc/self/task/", <-thread)
		eventually(t, func() bool { _, err := os.Stat(task); return err != nil })
	}
	command := func(name string) *exec.Cmd {
		cmd := s.actorCmd(name, "stays")
		cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: unix.SIGKILL}
		return cmd
	}
	onDoomedThread(func() { s.startPlain(command("plain"), "plain") })
	s.awaitDeath("plain")
	var p *Process
	onDoomedThread(func() { p = s.start(command("guarded"), Options{}, "guarded") })
	requireRunning(t, p)
}
