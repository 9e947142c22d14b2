package execx

import (
	"bytes"
	"context"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/procsafe/procsafe/internal/cmdutil"

	"github.com/procsafe/procsafe/internal/testkit"
)

func TestPlainExits(t *testing.T) {
	for script, want := range map[string]struct {
		code int
		text string
	}{"exit 1": {1, "exit status 1"}, "kill -KILL $$": {-1, "signal: killed"}} {
		cmd := exec.Command("sh", "-c", script)
		result, err := Run(t.Context(), cmd, Options{})
		require.IsType(t, &exec.ExitError{}, err)
		require.EqualError(t, err, want.text)
		require.Equal(t, Result{ExitCode: want.code}, outcome(result))
		require.Equal(t, want.code, cmd.ProcessState.ExitCode())
	}
}

func TestAStopAfterTheEndChangesNothing(t *testing.T) {
	cmd := exec.Command("true")
	cmd.Cancel = func() error { return nil } // os/exec would refuse it
	p, err := Start(t.Context(), cmd, Options{})
	require.NoError(t, err)
	require.Equal(t, cmd.Process.Pid, p.Pid())
	<-p.Done()
	p.Stop()
	p.Kill()
	for range 2 {
		result, err := p.Wait()
		require.NoError(t, err)
		require.Equal(t, Result{}, outcome(result))
		require.Positive(t, result.Duration)
	}
}

func TestTheCmdIsHonouredAndLeftAsItWas(t *testing.T) {
	dir := t.TempDir()
	extra, err := os.Create(filepath.Join(dir, "extra"))
	require.NoError(t, err)
	defer extra.Close()
	var stdout, stderr bytes.Buffer
	env := []string{"A=1", "spare"}
	stdin, attr := strings.NewReader("input\n"), &syscall.SysProcAttr{}
	cmd := exec.Command("sh", "-c", `read -r line; echo "$line $A ${HOME-none}"; echo >&2 *; echo three >&3`)
	cmd.Env, cmd.Dir, cmd.SysProcAttr, cmd.ExtraFiles = env[:1], dir, attr, []*os.File{extra}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, &stdout, &stderr

	_, err = Run(t.Context(), cmd, Options{})
	require.NoError(t, err)
	require.Equal(t, "input 1 none\n", stdout.String())
	require.Equal(t, "extra\n", stderr.String())
	written, err := os.ReadFile(extra.Name())
	require.NoError(t, err)
	require.Equal(t, "three\n", string(written))

	require.Equal(t, []string{"A=1", "spare"}, cmd.Env[:2])
	require.Equal(t, &syscall.SysProcAttr{}, cmd.SysProcAttr)
	require.Same(t, stdin, cmd.Stdin)
	require.Same(t, &stdout, cmd.Stdout)
}

func TestDirSetsPWD(t *testing.T) {
	out := NewCapture(0)
	cmd := exec.Command("printenv", "PWD")
	cmd.Dir, cmd.Stdout = t.TempDir(), out
	_, err := Run(t.Context(), cmd, Options{})
	require.NoError(t, err)
	require.Equal(t, cmd.Dir+"\n", out.String())
}

func TestSetsidStandsInForSetpgid(t *testing.T) {
	for _, attr := range []syscall.SysProcAttr{{Setsid: true}, {Setsid: true, Setpgid: true}, {Setpgid: true}} {
		cmd := exec.Command("sleep", "100")
		cmd.SysProcAttr = &attr
		p := newStage(t).start(cmd, Options{})
		group, _ := unix.Getpgid(p.Pid())
		session, _ := unix.Getsid(p.Pid())
		require.Equal(t, p.Pid(), group)
		require.Equal(t, attr.Setsid, session == p.Pid())
	}
}

func TestAPromptOnTheTerminalCannotHang(t *testing.T) {
	master, terminal, err := cmdutil.OpenPTY()
	if err != nil {
		t.Skip("no pseudo-terminals:", err)
	}
	defer cmdutil.CloseAll(terminal, master)

	s := newStage(t)
	cmd := s.runnerCmd(job{Script: "read -r a || read -r b </dev/tty || exec ACTOR refused obeys"})
	cmd.Stdin, cmd.SysProcAttr = terminal, &syscall.SysProcAttr{Setsid: true, Setctty: true}
	s.startPlain(cmd, "refused")
}

func TestRefusals(t *testing.T) {
	dir := t.TempDir()
	script := filepath.Join(dir, "crlf")
	require.NoError(t, os.WriteFile(script, []byte("#!/bin/sh\r\n"), 0o700))
	for want, test := range map[string]struct {
		cmd  exec.Cmd
		opts Options
		is   error
	}{
		"executable file not found": {cmd: *exec.Command("procsafe-no-such-program"), is: exec.ErrNotFound},
		"absent: no such file":      {cmd: exec.Cmd{Path: dir + "/absent"}, is: fs.ErrNotExist},
		"interpreter is missing":    {cmd: exec.Cmd{Path: script}, is: fs.ErrNotExist},
		"chdir " + dir + "/gone":    {cmd: exec.Cmd{Path: "/bin/sh", Dir: dir + "/gone"}, is: fs.ErrNotExist},
		"crlf: not a directory":     {cmd: exec.Cmd{Path: "/bin/sh", Dir: script}},
		"Pgid":                      {cmd: exec.Cmd{Path: "/bin/sh", SysProcAttr: &syscall.SysProcAttr{Setpgid: true, Pgid: os.Getpid()}}},
		"Options.Grace":             {opts: Options{Grace: -time.Second}},
		"Options.Drain":             {opts: Options{Drain: -1}},
		"Options.Signal":            {opts: Options{Signal: syscall.Signal(0)}},
		"Options.Target":            {opts: Options{Target: 7}},
		"Options.Leftovers":         {opts: Options{Leftovers: 7}},
	} {
		cmd := &test.cmd
		cmd.Args = []string{"program", "hunter2"}
		out, err := cmd.StdoutPipe()
		require.NoError(t, err)
		result, err := Run(t.Context(), cmd, test.opts)
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), "hunter2")
		if test.is != nil {
			require.ErrorIs(t, err, test.is)
		}
		require.Equal(t, Result{ExitCode: -1}, result)
		_, err = out.Read(make([]byte, 1))
		require.Error(t, err, "the pipe is closed, so its reader ends")
	}

	_, err := Start(t.Context(), nil, Options{})
	require.ErrorContains(t, err, "Cmd is nil")
	used := exec.Command("true")
	require.NoError(t, used.Run())
	_, err = Start(t.Context(), used, Options{})
	require.ErrorContains(t, err, "already started")
	require.False(t, reflect.TypeFor[Options]().Comparable())
}

func TestNothingStartsOnceStopped(t *testing.T) {
	canceled, cancel := context.WithCancel(t.Context())
	cancel()
	expired, cancel := context.WithTimeout(t.Context(), 0)
	defer cancel()
	for name, test := range map[string]struct {
		ctx, cmdCtx context.Context
		opts        Options
		timedOut    bool
	}{
		"canceled":         {ctx: canceled, cmdCtx: t.Context()},
		"expired":          {ctx: expired, cmdCtx: t.Context(), timedOut: true},
		"CommandContext":   {ctx: t.Context(), cmdCtx: expired},
		"negative timeout": {ctx: t.Context(), cmdCtx: t.Context(), opts: Options{Timeout: -1}, timedOut: true},
		"Kill":             {ctx: t.Context(), cmdCtx: t.Context(), opts: Options{Kill: canceled.Done()}},
	} {
		cmd := exec.CommandContext(test.cmdCtx, "true")
		result, err := Run(test.ctx, cmd, test.opts)
		require.Equal(t, Result{ExitCode: -1, TimedOut: test.timedOut, Canceled: !test.timedOut}, result, name)
		require.ErrorIs(t, err, map[bool]error{true: context.DeadlineExceeded, false: context.Canceled}[test.timedOut], name)
		require.Nil(t, cmd.Process, name)
	}
}

func busyProgram(t *testing.T) *os.File {
	program, err := os.OpenFile(filepath.Join(t.TempDir(), "program"), os.O_CREATE|os.O_WRONLY, 0o700)
	require.NoError(t, err)
	t.Cleanup(func() { _ = program.Close() })
	_, err = program.WriteString("#!/bin/sh\ncat\n")
	require.NoError(t, err)
	require.ErrorIs(t, exec.Command(program.Name()).Run(), syscall.ETXTBSY)
	return program
}

func TestBusyProgram(t *testing.T) {
	t.Parallel()
	t.Run("with a writer", func(t *testing.T) {
		program, out := busyProgram(t), NewCapture(0)
		cmd := exec.CommandContext(t.Context(), program.Name())
		cmd.Stdin, cmd.Stdout = strings.NewReader("hello"), out
		time.AfterFunc(short, func() { _ = program.Close() })
		_, err := Run(t.Context(), cmd, Options{})
		require.NoError(t, err)
		require.Equal(t, "hello", out.String())
	})
	t.Run("with a StdoutPipe", func(t *testing.T) {
		program := busyProgram(t)
		if !cmdutil.OpenForWriting(program.Name()) {
			t.Skip("this file system has no F_SETLEASE")
		}
		cmd := exec.Command(program.Name())
		cmd.Stdin = strings.NewReader("hello")
		out, err := cmd.StdoutPipe()
		require.NoError(t, err)
		time.AfterFunc(short, func() { _ = program.Close() })
		newStage(t).start(cmd, Options{})
		text, err := io.ReadAll(out)
		require.NoError(t, err)
		require.Equal(t, "hello", string(text))
	})
	t.Run("until the timeout", func(t *testing.T) {
		result, err := Run(t.Context(), exec.Command(busyProgram(t).Name()), Options{Timeout: short})
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.True(t, result.TimedOut)
	})
	t.Run("for good", func(t *testing.T) {
		testkit.Slow(t)
		_, err := Run(t.Context(), exec.Command(busyProgram(t).Name()), Options{})
		require.ErrorIs(t, err, syscall.ETXTBSY)
	})
}

func TestNoDescriptorIsLeft(t *testing.T) {
	descriptors := func() int {
		entries, err := os.ReadDir("/proc/self/fd")
		require.NoError(t, err)
		return len(entries)
	}
	before := descriptors()
	for _, program := range []string{"true", "sleep", "/no/such/program"} {
		cmd := exec.CommandContext(t.Context(), program, "100")
		cmd.Stdin, cmd.Stdout = strings.NewReader("x"), io.Discard
		_, err := cmd.StderrPipe()
		require.NoError(t, err)
		_, _ = Run(t.Context(), cmd, Options{Watchdog: true, Timeout: 2 * short})
	}
	// Not Eventually: its failure would come after the finalizers have helped.
	for deadline := time.Now().Add(5 * time.Second); descriptors() > before; time.Sleep(time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "descriptors have leaked")
	}
}
