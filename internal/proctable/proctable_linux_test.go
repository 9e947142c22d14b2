package proctable

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestAChildFromStartToEnd(t *testing.T) {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	const name = "a) Z 1 (b\n"
	require.NoError(t, os.Symlink("/bin/sh", filepath.Join(dir, name)))
	cmd := exec.Command(filepath.Join(dir, name), "-c", "read x", "", "last")
	cmd.Dir, cmd.Env, cmd.SysProcAttr = dir, []string{"A=1", "B=two words"}, &syscall.SysProcAttr{Setsid: true}
	stdin, err := cmd.StdinPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	defer stdin.Close()
	pid := cmd.Process.Pid

	require.Equal(t, cmd.Args, must(Argv(pid)))
	require.Equal(t, cmd.Env, must(Environ(pid)))
	require.Equal(t, dir, must(Cwd(pid)))
	require.Equal(t, must(filepath.EvalSymlinks("/bin/sh")), must(Exe(pid)))
	require.Equal(t, os.DevNull, must(Descriptor(pid, 1)))
	p := must(Stat(pid))
	require.Equal(t, []any{name, os.Getpid(), pid, pid, false}, []any{p.Comm, p.PPID, p.PGID, p.SID, p.Dead()})
	require.GreaterOrEqual(t, p.Start, must(Stat(os.Getpid())).Start)
	require.True(t, slices.ContainsFunc(must(List()), func(other Process) bool { return other.PID == pid }))

	earlier := p
	earlier.Start--
	_, same := earlier.Reread()
	require.False(t, same)

	require.NoError(t, stdin.Close())
	require.Eventually(t, func() bool { return must(Stat(pid)).Dead() }, time.Minute, time.Millisecond)
	_ = cmd.Wait()
	_, err = Stat(pid)
	require.ErrorIs(t, err, ErrGone)
	_, err = Environ(pid)
	require.ErrorIs(t, err, ErrGone)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestParseStat(t *testing.T) {
	const line = "7 (tool) Z 1 7 7 0 -1 4194564 0 0 0 0 0 0 0 0 20 0 3 0 5000 0 0 18446744073709551615 0 0 0 0 0 0 0 6 0 0 0 0 17 1\n"
	p := must(parseStat([]byte(line)))
	require.False(t, p.Dead(), "two of its threads still run")
	require.False(t, p.loading)
	require.EqualValues(t, 5000, p.Start)
	require.True(t, p.Ignores(syscall.SIGINT))
	require.False(t, p.Ignores(syscall.SIGHUP))
	for _, cut := range []int{0, 5, 8, 40} {
		_, err := parseStat([]byte(line[:cut]))
		require.ErrorIs(t, err, errMalformed)
	}
}

func TestVisibilityEvidence(t *testing.T) {
	require.True(t, describesOwnNamespace("Pid:\t7\nPPid:\t1\nNSpid:\t7\n", 7))
	require.False(t, describesOwnNamespace("Pid:\t7\nNSpid:\t7\t7\n", 7), "equal numbers by chance")
	require.False(t, describesOwnNamespace("Pid:\t900\n", 7))

	const plain, hiding = "1 0 0:5 / /proc rw - proc proc rw\n", "2 1 0:6 / /proc rw - proc proc rw,hidepid=invisible\n"
	require.True(t, hidesProcesses(plain+hiding))
	require.False(t, hidesProcesses(hiding+plain))
	require.False(t, hidesProcesses(plain+"3 1 0:7 / /mnt/proc rw - proc proc rw,hidepid=2\n"))
}

func TestWalkSinceSkipsOnlyOlderProcesses(t *testing.T) {
	must(Stat(os.Getpid()))
	time.Sleep(100 * time.Millisecond) // beyond the cutoff's margin
	began := time.Now()
	cmd := exec.Command("true")
	require.NoError(t, cmd.Start())
	defer func() { _ = cmd.Wait() }()

	var pids []int
	require.NoError(t, WalkSince(Cutoff(cmd.Process.Pid, began), func(p Process) { pids = append(pids, p.PID) }))
	require.Contains(t, pids, cmd.Process.Pid)
	require.NotContains(t, pids, os.Getpid())
	require.Zero(t, Cutoff(os.Getpid(), began), "a process that looks older than it is said to be")
}
