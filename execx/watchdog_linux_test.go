package execx

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/procsafe/procsafe/execx/internal/proctree"
	"github.com/procsafe/procsafe/internal/proctable"
)

// watched starts a runner whose run has a watchdog.
func (s *stage) watched(j job, actors ...string) {
	s.Helper()
	j.Watchdog = true
	if j.Grace == 0 {
		j.Grace = long
	}
	s.startPlain(s.runnerCmd(j), append(actors, "runner", "watchdog")...)
}

// letWatchdogAct gives it the time to send a signal that it should not.
func letWatchdogAct() { time.Sleep(150 * time.Millisecond) }

func TestWithoutWatchdogTheRunOutlivesItsRunner(t *testing.T) {
	s := newStage(t)
	cmd := s.runnerCmd(job{Script: "exec ACTOR a talks"})
	s.startPlain(cmd, "runner", "a")
	s.send("runner", unix.SIGKILL)
	_ = cmd.Wait()
	require.True(t, s.alive("a"))
	s.send("a", unix.SIGTERM)
	s.awaitDeath("a")
	require.Empty(t, s.events(), "and dies of SIGPIPE when it is asked to save its state")
}

func TestWatchdogKeepsOutputWritable(t *testing.T) {
	for _, pipe := range []bool{false, true} {
		s := newStage(t)
		s.watched(job{Script: "ACTOR err talks >&2 & exec ACTOR out talks", StdoutPipe: pipe}, "out", "err")
		s.send("runner", unix.SIGKILL)
		s.hear("out terminated", "err terminated")
		s.awaitDeath("watchdog")
	}
}

func TestWatchdogKeepsAnInheritedPipeWritable(t *testing.T) {
	for _, readerStays := range []bool{false, true} {
		s := newStage(t)
		reader, writer, err := os.Pipe()
		require.NoError(t, err)
		cmd := s.runnerCmd(job{Script: "exec ACTOR a remarks", Watchdog: true, OwnStdout: true, Grace: long})
		cmd.Stdout = writer
		s.startPlain(cmd, "runner", "watchdog", "a")
		require.NoError(t, writer.Close())
		if !readerStays {
			require.NoError(t, reader.Close())
		}
		s.send("runner", unix.SIGKILL)
		s.awaitDeath("watchdog")
		require.Equal(t, []string{"a terminated"}, s.events())
		if readerStays {
			text, _ := io.ReadAll(reader)
			require.Equal(t, "saving the state\n", string(text))
			require.NoError(t, reader.Close())
		}
	}
}

func TestWatchdogStopsTheTree(t *testing.T) {
	t.Parallel()
	s := newStage(t)
	script := "ACTOR child stays & (setsid ACTOR daemon stays &); setsid BARE ACTOR bare stays & exec ACTOR leader obeys"
	s.watched(job{Script: script}, "leader", "child", "daemon", "bare")
	s.startPlain(s.actorCmd("bystander", "stays"), "bystander")
	s.send("child", unix.SIGSTOP)
	s.send("runner", unix.SIGKILL)
	s.hear("leader terminated", "child terminated", "daemon terminated", "bare terminated")
	letWatchdogAct()
	s.dismiss("child", "daemon", "bare")
	s.awaitDeath("watchdog")
	s.dismiss("bystander")
	require.Len(t, s.events(), 4)
}

func TestWatchdogEscalates(t *testing.T) {
	s := newStage(t)
	s.watched(job{Script: "(setsid ACTOR daemon stays &); exec ACTOR leader stays", Grace: short}, "leader", "daemon")
	s.send("runner", unix.SIGKILL)
	for _, name := range []string{"leader", "daemon", "watchdog"} {
		s.awaitDeath(name)
	}
}

func TestWatchdogSignalsOnce(t *testing.T) {
	t.Parallel()
	for _, alreadyAsked := range []bool{false, true} {
		s := newStage(t)
		script := "ACTOR child obeys & exec ACTOR leader stays"
		s.watched(job{Script: script, Target: Leader, Signal: unix.SIGINT, Grace: NoEscalation}, "leader", "child")
		if alreadyAsked {
			s.send("runner", unix.SIGUSR1)
			s.hear("leader interrupt")
		}
		s.send("runner", unix.SIGKILL)
		s.hear("leader interrupt")
		letWatchdogAct()
		require.Equal(t, []string{"leader interrupt"}, s.events())
		s.dismiss("leader")
		s.awaitDeath("watchdog")
		require.Equal(t, []string{"leader interrupt", "child interrupt"}, s.events())
	}
}

func TestWatchdogSparesTheDaemonOfANormalExit(t *testing.T) {
	t.Parallel()
	s := newStage(t)
	s.watched(job{Script: "ACTOR member stays & setsid ACTOR daemon stays & exec ACTOR leader stays"}, "leader", "member", "daemon")
	s.dismiss("leader")
	s.hear("member terminated")
	s.send("runner", unix.SIGKILL)
	letWatchdogAct()
	s.dismiss("member")
	s.awaitDeath("watchdog")
	s.dismiss("daemon")
	require.Equal(t, []string{"member terminated"}, s.events())
}

func TestWatchdogHoldsNoLock(t *testing.T) {
	s := newStage(t)
	lock, err := os.Create(filepath.Join(t.TempDir(), "lock"))
	require.NoError(t, err)
	defer lock.Close()
	cmd := s.runnerCmd(job{Script: "exec ACTOR a stays", Watchdog: true})
	cmd.ExtraFiles = append(make([]*os.File, 12), lock) // every child of the runner inherits it
	s.startPlain(cmd, "watchdog", "a")
	holds := func(name string) bool {
		links, _ := filepath.Glob(proctable.Path(s.players[name].Pid, "fd/*"))
		require.NotEmpty(t, links)
		return slices.ContainsFunc(links, func(link string) bool {
			target, _ := os.Readlink(link)
			return target == lock.Name()
		})
	}
	require.True(t, holds("a"))
	require.False(t, holds("watchdog"))
	s.dismiss("a")
	s.awaitDeath("watchdog")
}

func TestStopDuringTheWatchdogsStartDoesNotBlameIt(t *testing.T) {
	for timeout := 50 * time.Microsecond; timeout < 20*time.Millisecond; timeout *= 2 {
		result, err := Run(t.Context(), exec.Command("sleep", "60"), Options{Watchdog: true, Timeout: timeout})
		require.True(t, result.TimedOut)
		require.NotContains(t, err.Error(), "Watchdog")
	}
}

func TestWatchdogProgram(t *testing.T) {
	self, err := os.Executable()
	require.NoError(t, err)
	_, err = Run(t.Context(), exec.Command("true"), Options{WatchdogProgram: self})
	require.NoError(t, err)

	for _, program := range []string{"true", "/no/such/procsafe"} {
		cmd := exec.Command("true")
		_, err := Run(t.Context(), cmd, Options{WatchdogProgram: program})
		require.ErrorContains(t, err, "Options.Watchdog cannot run here")
		require.Nil(t, cmd.Process)
	}
}

func TestOnlyTheRunnersOwnChildBecomesAWatchdog(t *testing.T) {
	s := newStage(t)
	cmd := s.actorCmd("a", "stays")
	cmd.Env = append(os.Environ(), proctree.WatchdogVariable+"=0")
	s.startPlain(cmd, "a")
}
