package execx

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/procsafe/procsafe/internal/proctable"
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
	"no shell": func() error { return unix.Mount(os.DevNull, watchdogShell, "", unix.MS_BIND, "") },
	"no pidfd": refusePidfd,
	"nobody":   func() error { return also(syscall.Setgid(nobody), syscall.Setuid(nobody)) },
}

func mount(kind, dir, options string) error { return unix.Mount(kind, dir, kind, 0, options) }

func refusePidfd() error {
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}, // the system call's number
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: unix.SYS_PIDFD_OPEN, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	if _, _, errno := unix.Syscall(unix.SYS_PRCTL, unix.PR_SET_SECCOMP, unix.SECCOMP_MODE_FILTER, uintptr(unsafe.Pointer(&program))); errno != 0 {
		return errno
	}
	return nil
}

// confine takes the steps in args[0] and becomes the program in args[1:].
func confine(args []string) int {
	runtime.LockOSThread() // a seccomp filter belongs to its thread
	for step := range strings.SplitSeq(args[0], "+") {
		if err := confinements[step](); err != nil {
			fmt.Println(step, err)
			return cannotConfine
		}
	}
	fmt.Println(syscall.Exec(args[1], args[1:], append(os.Environ(), confinedVariable+"="+args[0])))
	return 1
}

// rerun runs the tests that match pattern in a confined process. Unless it only
// loses pidfd, that is PID 1 of a new namespace.
func rerun(t *testing.T, steps, pattern string) {
	t.Helper()
	binary := testkit.Helper("confine").Path
	if strings.Contains(steps, "nobody") {
		binary = publicCopy(t, binary)
	}
	cmd := testkit.Helper("confine", steps, binary, "-test.v", "-test.timeout=3m", "-test.run="+pattern)
	cmd.Dir = "/"
	if steps != "no pidfd" {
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
	for _, steps := range each {
		pattern := "^" + t.Name() + "$"
		t.Run(steps, func(t *testing.T) { rerun(t, steps, pattern) })
	}
	return false
}

func TestWeakerSystems(t *testing.T) {
	const (
		group = "^Test(PlainExits|StopOfAGroup|StopIsAnError|Timeouts|KillSkips|LeftoverThatStays|OutputFlows|ASlowReader)"
		tree  = group + "|^Test(StopWakes|StopOfTheLeader|StopSpares|NestedRuns|WatchdogEscalates)"
	)
	for steps, pattern := range map[string]string{
		"no pidfd":         tree,
		"hidepid+nobody":   tree,
		"no proc":          group,
		"no proc+no pidfd": group,
		"old proc":         group,
	} {
		t.Run(steps, func(t *testing.T) {
			t.Parallel()
			rerun(t, steps, pattern)
		})
	}
}

func TestConfinementsAreNoticed(t *testing.T) {
	want := map[string]proctable.Visibility{
		"own proc+no pidfd": proctable.Complete, "hidepid": proctable.Hidden,
		"no proc": proctable.Missing, "old proc": proctable.Foreign,
	}
	if confined(t, slices.Sorted(maps.Keys(want))...) {
		steps := os.Getenv(confinedVariable)
		require.Equal(t, want[steps], proctable.Check())
		if strings.Contains(steps, "no pidfd") {
			require.Zero(t, openPidfd(os.Getpid()))
		}
	}
}

func TestPID1IsLeftNoZombies(t *testing.T) {
	if !confined(t, "own proc", "own proc+no pidfd") {
		return
	}
	s := newStage(t)
	s.startPlain(exec.Command("true")) // the caller's own zombie
	script := "(true &); (ACTOR orphan obeys &); (setsid ACTOR daemon stays &); setsid ACTOR stray obeys & ACTOR child obeys & wait"
	p := s.start(s.sh(script), Options{Grace: long}, "orphan", "daemon", "stray", "child")
	p.Stop()
	s.hear("daemon terminated")
	s.dismiss("daemon")
	require.False(t, stopped(t, p).Killed, "zombies are not alive")
	_, err := Run(t.Context(), exec.Command("sh", "-c", "sleep 100 & true &"), Options{})
	require.NoError(t, err)

	table, err := proctable.List()
	require.NoError(t, err)
	var names []string
	for _, process := range table[1:] {
		names = append(names, process.Comm)
	}
	require.Equal(t, []string{"true"}, names)
}

// This test is PID 1, and reaps nothing of the runner's.
func TestZombiesOfALazyInitAreNotAlive(t *testing.T) {
	if !confined(t, "own proc") {
		return
	}
	s := newStage(t)
	cmd := s.runnerCmd(job{Script: "(ACTOR orphan obeys &); exec ACTOR leader obeys", Grace: NoEscalation})
	s.startPlain(cmd, "runner", "orphan", "leader")
	s.send("runner", unix.SIGUSR1)
	require.NoError(t, cmd.Wait())
	require.Equal(t, "Z", s.state("orphan"))
	_, err := s.players["orphan"].Wait()
	require.NoError(t, err)
}

// takePID starts a bystander that leads a group with the given id, in this
// test's own PID namespace.
func (s *stage) takePID(name string, pid int) *exec.Cmd {
	for range 50 { // a new thread may take the number first
		if err := os.WriteFile("/proc/sys/kernel/ns_last_pid", []byte(strconv.Itoa(pid-1)), 0); err != nil {
			s.Skip("cannot choose the next pid:", err)
		}
		cmd := s.actorCmd(name, "stays")
		cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		s.startPlain(cmd, name)
		if cmd.Process.Pid == pid {
			return cmd
		}
		s.dismiss(name)
		_ = cmd.Wait()
		delete(s.players, name)
	}
	s.Skip("a thread keeps the pid")
	return nil
}

func TestReusedIDsAreLeftAlone(t *testing.T) {
	if !confined(t, "own proc", "own proc+no pidfd") {
		return
	}
	requireUnharmed := func(s *stage, bystander *exec.Cmd) {
		s.dismiss("bystander")
		require.NoError(s, bystander.Wait())
		require.NotContains(s, s.events(), "bystander terminated")
	}
	t.Run("the leader's, before Wait", func(t *testing.T) {
		s := newStage(t)
		p := s.start(exec.Command("true"), Options{})
		<-p.Done()
		bystander := s.takePID("bystander", p.Pid())
		p.Stop()
		p.Kill()
		_, err := p.Wait()
		require.NoError(t, err)
		requireUnharmed(s, bystander)
	})
	t.Run("the group's, between two polls", func(t *testing.T) {
		s := newStage(t)
		leader := exec.Command("true")
		leader.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		require.NoError(t, leader.Start())
		g := newGroup(leader.Process)
		g.watch()
		<-g.exited
		g.reap()
		defer g.handle.close()
		bystander := s.takePID("bystander", g.id)
		require.NoError(t, unix.Kill(-g.id, 0), "a plain kill would reach it")
		require.ErrorIs(t, g.signal(unix.SIGKILL), unix.ESRCH)
		requireUnharmed(s, bystander)
	})
	t.Run("a descendant's, during the grace", func(t *testing.T) {
		s := newStage(t)
		p := s.start(s.sh("trap : TERM; setsid ACTOR stray stays & wait; wait; exec ACTOR leader stays"), Options{Grace: long}, "stray")
		p.Stop()
		s.hear("stray terminated")
		s.dismiss("stray")
		s.ready("leader")
		time.Sleep(20 * time.Millisecond) // start times are counted in hundredths of a second
		bystander := s.takePID("bystander", s.players["stray"].Pid)
		p.Kill()
		stopped(t, p)
		requireUnharmed(s, bystander)
	})
}

func TestWatchdogWithoutProc(t *testing.T) {
	if !confined(t, "no proc") {
		return
	}
	s := newStage(t)
	s.watched(job{Script: "ACTOR child talks & exec ACTOR leader talks"}, "leader", "child")
	s.send("runner", unix.SIGKILL)
	s.hear("leader terminated", "child terminated")
}

func TestWatchdogThatCannotRun(t *testing.T) {
	if !confined(t, "own proc+no shell") {
		return
	}
	cmd := exec.Command("true")
	_, err := Run(t.Context(), cmd, Options{Watchdog: true})
	require.ErrorContains(t, err, "Options.Watchdog cannot run here")
	require.ErrorContains(t, err, watchdogShell)
	require.Nil(t, cmd.Process)
}
