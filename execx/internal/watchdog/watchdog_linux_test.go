package watchdog

import (
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/execx/internal/pipes"
	"github.com/procsafe/procsafe/execx/internal/proctree"
	"github.com/procsafe/procsafe/internal/testkit"
)

// watchSleep returns a watchdog, played by this test binary, and the run that it follows.
func watchSleep(t *testing.T) (*Watchdog, *exec.Cmd) {
	policy := proctree.Policy{Signal: syscall.SIGTERM, Target: proctree.All, Grace: testkit.Patience}
	w, err := Start(t.Context(), "", Config{Run: proctree.Run{ID: t.Name()}, Policy: policy}, new(pipes.Set))
	require.NoError(t, err)
	t.Cleanup(w.Dismiss)
	run := exec.Command("sleep", "60")
	run.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	require.NoError(t, run.Start())
	t.Cleanup(func() { _, _ = run.Process.Kill(), run.Wait() })
	w.Follow(proctree.Progress{Leader: run.Process.Pid})
	return w, run
}

func TestTheEndOfTheUpdatesStopsTheRun(t *testing.T) {
	w, run := watchSleep(t)
	require.NoError(t, w.updates.Close()) // as the runner's death does
	require.EqualError(t, run.Wait(), "signal: terminated")
}

func TestItReportsASignalAndStaysOnGuard(t *testing.T) {
	w, run := watchSleep(t)
	require.Zero(t, w.Witnessed())
	require.NoError(t, w.cmd.Process.Signal(syscall.SIGTERM))
	require.Eventually(t, func() bool { return w.Witnessed() != 0 }, testkit.Patience, time.Millisecond)
	require.NoError(t, w.updates.Close())
	require.EqualError(t, run.Wait(), "signal: terminated")
}

func TestAProgramWithAnotherProtocolIsRefused(t *testing.T) {
	program := filepath.Join(t.TempDir(), "procsafe")
	require.NoError(t, os.WriteFile(program, []byte("#!/bin/sh\necho '{\"Protocol\":99}' >&4\n"), 0o700))
	_, err := Start(t.Context(), program, Config{}, new(pipes.Set))
	require.ErrorContains(t, err, "speaks version 99")
}
