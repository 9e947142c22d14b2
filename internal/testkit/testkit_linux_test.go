package testkit

import (
	"context"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestMain(m *testing.M) {
	Main(m, Helpers{"count": func(args []string) int { return len(args) }, "runner": playRunner})
}

func TestHelperGetsItsArguments(t *testing.T) {
	require.EqualError(t, Helper("count", "a", "-b", "c", "d").Run(), "exit status 4")
}

func TestGateHoldsUntilOpenAndLeakCheckSeesTheProcess(t *testing.T) {
	gate := TempGate(t)
	passed := t.TempDir() + "/passed"
	cmd := exec.Command("sh", "-c", gate.Script()+" && touch "+ShellQuote(passed))
	cmd.Env = append(os.Environ(), "GATE_TEST="+passed)
	require.NoError(t, cmd.Start())

	require.NoError(t, gate.Await(t.Context()))
	require.NoFileExists(t, passed)
	require.Len(t, LeakedProcesses("GATE_TEST="+passed), 2, "the shell and its subshell")

	gate.Open()
	require.NoError(t, cmd.Wait())
	require.FileExists(t, passed)
	require.Empty(t, LeakedProcesses("GATE_TEST="+passed))
	require.NoError(t, exec.Command("sh", "-c", gate.Script()).Run(), "an open gate stays open")
}

func TestAwaitEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	require.Error(t, TempGate(t).Await(ctx))
}

func TestLeakCheckSeesAGoroutine(t *testing.T) {
	started, stop := make(chan struct{}), make(chan struct{})
	defer close(stop)
	go func() { close(started); <-stop }()
	<-started
	require.Contains(t, strings.Join(leakedGoroutines(), ""), "TestLeakCheckSeesAGoroutine.func")
}

func TestKillTreeEndsAnotherSessionToo(t *testing.T) {
	gate, marker := TempGate(t), "TREE_TEST="+t.TempDir()
	cmd := exec.Command("sh", "-c", "setsid sh -c "+ShellQuote(gate.Script()+"; true")+"; true")
	cmd.Env = append(os.Environ(), marker)
	require.NoError(t, cmd.Start())
	require.NoError(t, gate.Await(t.Context()))
	require.Len(t, Descendants(cmd.Process.Pid), 2)

	KillTree(cmd.Process.Pid)

	require.EqualError(t, cmd.Wait(), "signal: killed")
	require.Empty(t, LeakedProcesses(marker))
}

// The shell stands for a git, which removes its locks if it sees its child die,
// or if the kernel wakes its group for the death of its parent.
func TestNoProcessReactsToTheDeathOfAnother(t *testing.T) {
	for name, c := range map[string]struct {
		kill   func(runner int, marker string)
		reacts bool
	}{
		"KillTree":   {kill: func(runner int, _ string) { KillTree(runner) }},
		"KillMarked": {kill: func(_ int, marker string) { KillMarked(marker) }},
		"frozen, parent first": {reacts: true, kill: func(runner int, _ string) {
			freeze(func() []int { return Descendants(runner) })
			send(runner, syscall.SIGKILL)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			gate, reacted := TempGate(t), t.TempDir()+"/reacted"
			marker := "REACTION_TEST=" + reacted
			runner := Helper("runner", "trap : HUP; "+gate.Script()+"; touch "+ShellQuote(reacted))
			runner.Env, runner.SysProcAttr = append(os.Environ(), marker), &syscall.SysProcAttr{Setsid: true}
			require.NoError(t, runner.Start())
			require.NoError(t, gate.Await(t.Context()))

			c.kill(runner.Process.Pid, marker)

			require.EqualError(t, runner.Wait(), "signal: killed")
			gate.Open() // under nohup, a woken shell goes back to waiting
			require.Empty(t, SettledProcesses(marker, Patience))
			_, err := os.Stat(reacted)
			require.Equal(t, c.reacts, err == nil)
		})
	}
}

func playRunner(args []string) int {
	job := exec.Command("sh", "-c", args[0])
	job.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	_ = job.Run()
	return 0
}
