//go:build unix

package main

import (
	"context"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/internal/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m, nil) }

func TestSuccess(t *testing.T) {
	out, err := RunCommand(t.Context(), exec.Command("git", "rev-parse", "--sq-quote", "token=hunter2"), testkit.Patience, "hunter2")
	require.NoError(t, err)
	require.Equal(t, " 'token=***'", out)
}

func TestFailure(t *testing.T) {
	cmd := exec.Command("sh", "-c", "printf hun >&2; echo ter2 was refused >&2; exit 128")
	_, err := RunCommand(t.Context(), cmd, testkit.Patience, "hunter2")
	require.EqualError(t, err, "exit status 128: *** was refused")
	require.ErrorAs(t, err, new(*exec.ExitError))
}

func TestTimeout(t *testing.T) {
	_, err := RunCommand(t.Context(), exec.Command("sh", "-c", "sleep 100; true"), 50*time.Millisecond)
	require.ErrorIs(t, err, context.DeadlineExceeded)
}

func TestAStopKeepsPartialOutput(t *testing.T) {
	gate := testkit.TempGate(t)
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		defer cancel()
		_ = gate.Await(ctx)
	}()
	out, err := RunCommand(ctx, exec.Command("sh", "-c", "printf 'sent hunter2 to h'; "+gate.Script()), testkit.Patience, "hunter2")
	require.ErrorIs(t, err, context.Canceled)
	require.Equal(t, "sent *** to h", out)
}
