package execx

import (
	"context"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func TestAPanicInTheCallersCodeStopsTheRun(t *testing.T) {
	for name, plant := range map[string]func(cmd *exec.Cmd, opts *Options, bug func()){
		"writer": func(cmd *exec.Cmd, _ *Options, bug func()) {
			cmd.Stdout = writerFunc(func([]byte) (int, error) { bug(); return 0, nil })
		},
		"Lines": func(cmd *exec.Cmd, _ *Options, bug func()) {
			cmd.Stdout = Redact(Lines(0, func(string, bool) { bug() }), "secret")
		},
		"reader": func(cmd *exec.Cmd, _ *Options, bug func()) {
			cmd.Stdin = readerFunc(func([]byte) (int, error) { bug(); return 0, nil })
		},
		"OnStart": func(_ *exec.Cmd, opts *Options, bug func()) { opts.OnStart = func(int) { bug() } },
		"Logger": func(_ *exec.Cmd, opts *Options, bug func()) {
			always := writerFunc(func([]byte) (int, error) { bug(); return 0, nil })
			opts.Logger = slog.New(slog.NewTextHandler(always, &slog.HandlerOptions{Level: slog.LevelDebug}))
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStage(t)
			cmd, opts := s.sh("echo hello; exec ACTOR tool talks"), Options{Grace: long}
			plant(cmd, &opts, func() {
				s.ready("tool")
				panic("bug")
			})
			require.PanicsWithValue(t, "bug", func() {
				p, _ := Start(t.Context(), cmd, opts)
				_, _ = p.Wait()
			})
			s.requireDead("tool")
			require.Equal(t, []string{"tool terminated"}, s.events(), "it could save its state")
		})
	}
}

func TestARuntimeErrorKeepsItsStack(t *testing.T) {
	defer func() {
		err, _ := recover().(error)
		require.ErrorAs(t, err, new(runtime.Error))
		require.ErrorContains(t, err, "faults_linux_test.go")
	}()
	var pids []int
	_, _ = Run(t.Context(), exec.Command("sleep", "60"), Options{OnStart: func(pid int) { pids[0] = pid }})
}

func TestAWriterThatEndsItsGoroutine(t *testing.T) {
	cmd := exec.Command("echo")
	cmd.Stdout = writerFunc(func([]byte) (int, error) { runtime.Goexit(); return 0, nil })
	_, err := Run(t.Context(), cmd, Options{})
	require.ErrorContains(t, err, "writing output")
}

// leaveDescriptors uses up all descriptors but so many.
func leaveDescriptors(t *testing.T, free int) (restore func()) {
	var limit unix.Rlimit
	require.NoError(t, unix.Getrlimit(unix.RLIMIT_NOFILE, &limit))
	require.NoError(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 128, Max: limit.Max}))
	var taken []int
	for fd, err := unix.FcntlInt(2, unix.F_DUPFD_CLOEXEC, 0); err == nil; fd, err = unix.FcntlInt(2, unix.F_DUPFD_CLOEXEC, 0) {
		taken = append(taken, fd)
	}
	for _, fd := range taken[:free] {
		_ = unix.Close(fd)
	}
	return func() {
		for _, fd := range taken[free:] {
			_ = unix.Close(fd)
		}
		require.NoError(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &limit))
	}
}

func TestWithoutDescriptors(t *testing.T) {
	if !confined(t, "alone") {
		return
	}
	start := func(t *testing.T, role string) (*stage, *Process) {
		s := newStage(t)
		cmd := s.sh("setsid ACTOR child obeys & exec ACTOR leader " + role)
		cmd.Stdout = nil // a pipe would give the child away
		return s, s.start(cmd, Options{Grace: long}, "leader", "child")
	}
	t.Run("a stop reports what it cannot see", func(t *testing.T) {
		s, p := start(t, "obeys")
		restore := leaveDescriptors(t, 0)
		p.Stop()
		result := stopped(t, p)
		restore()
		require.True(t, result.Survivors)
		s.dismiss("child")
	})
	t.Run("one is enough", func(t *testing.T) {
		s, p := start(t, "obeys")
		restore := leaveDescriptors(t, 1)
		p.Stop()
		result := stopped(t, p)
		restore()
		require.Equal(t, Result{Canceled: true}, result)
		s.hear("child terminated")
	})
	t.Run("a stop catches up when they are back", func(t *testing.T) {
		s, p := start(t, "stays")
		restore := leaveDescriptors(t, 0)
		p.Stop()
		s.hear("leader terminated")
		restore()
		s.hear("child terminated")
		s.dismiss("leader")
		require.Equal(t, Result{Canceled: true}, stopped(t, p))
	})
	t.Run("a start fails whole or works", func(t *testing.T) {
		before, _ := os.ReadDir("/proc/self/fd")
		for free, err := 0, io.EOF; err != nil; free++ {
			cmd := exec.CommandContext(context.Background(), "cat")
			cmd.Stdin, cmd.Stdout = strings.NewReader("x"), io.Discard
			stderr, _ := cmd.StderrPipe()
			restore := leaveDescriptors(t, free)
			_, err = Run(t.Context(), cmd, Options{Watchdog: true})
			restore()
			if err != nil {
				require.ErrorIs(t, err, unix.EMFILE, "with %d free", free)
			}
			require.Error(t, stderr.Close(), "it is closed already")
		}
		eventually(t, func() bool {
			after, _ := os.ReadDir("/proc/self/fd")
			return len(after) <= len(before)
		})
	})
}
