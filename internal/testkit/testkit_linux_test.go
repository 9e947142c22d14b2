package testkit

import (
	"context"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestMain(m *testing.M) {
	Main(m, Helpers{"count": func(args []string) int { return len(args) }})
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
