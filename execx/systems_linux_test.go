package execx

import (
	"errors"
	"maps"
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

	"github.com/procsafe/procsafe/execx/internal/proctree"
	"github.com/procsafe/procsafe/internal/proctable"
)

func TestWeakerSystems(t *testing.T) {
	t.Parallel()
	const (
		group = "^Test(PlainExits|StopOfAGroup|StopIsAnError|Timeouts|KillSkips|LeftoverThatStays|OutputFlows|ASlowReader)"
		tree  = group + "|^Test(StopWakes|StopOfTheLeader|StopSpares|ANestedRun|OurGrace|WatchdogEscalates)"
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
			_, err := unix.PidfdOpen(os.Getpid(), 0)
			require.ErrorIs(t, err, unix.ENOSYS)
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
		leader := exec.Command("sh", "-c", s.expand("ACTOR member stays &"))
		tree, err := proctree.New(leader, proctree.Config{})
		require.NoError(t, err)
		require.NoError(t, leader.Start())
		require.NoError(t, tree.Attach(leader.Process, nil))
		tree.Watch()
		<-tree.Exited()
		defer func() { _, _ = tree.Release() }()
		s.ready("member")
		tree.NarrowToLeftovers()
		require.True(t, tree.Alive(), "which reaps the leader")
		s.dismiss("member")
		_, err = s.players["member"].Wait()
		require.NoError(t, err)
		bystander := s.takePID("bystander", leader.Process.Pid)
		require.NoError(t, unix.Kill(-bystander.Process.Pid, 0), "a plain kill would reach it")
		tree.Kill()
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

func TestWatchdogNeedsNoShell(t *testing.T) {
	if !confined(t, "own proc+no shell") {
		return
	}
	require.Error(t, exec.Command("/bin/sh", "-c", "true").Run())
	s := newStage(t)
	s.watched(job{Argv: s.actorCmd("a", "talks").Args}, "a")
	s.send("runner", unix.SIGKILL)
	s.hear("a terminated")
}

func TestAProcessBeyondOurReachIsReported(t *testing.T) {
	if !confined(t, "own proc+no kill") {
		return
	}
	cmd := exec.Command("cat") // it ends when Wait closes its input
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	_, err := cmd.StdinPipe()
	require.NoError(t, err)
	p, err := Start(t.Context(), cmd, Options{Grace: short})
	if err != nil {
		t.Skip("cannot start a process as another user:", err)
	}
	if unix.Kill(p.Pid(), 0) == nil {
		p.Kill()
		t.Skip("CAP_KILL is inherited")
	}
	p.Stop()
	require.Equal(t, Result{ExitCode: -1, Canceled: true, Killed: true, Survivors: true}, stopped(t, p))
	eventually(t, func() bool { return errors.Is(unix.Kill(p.Pid(), 0), unix.ESRCH) })
}
