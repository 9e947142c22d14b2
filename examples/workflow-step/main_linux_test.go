package main

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/internal/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m, nil) }

func TestTheLogIsWholeAndHoldsNoSecret(t *testing.T) {
	var log strings.Builder
	step := Step{Script: `printf 'token s3c'; (sleep 1; echo r3t) &`, Secrets: []string{"s3cr3t", ""}}
	_, err := step.Run(t.Context(), &log)
	require.NoError(t, err)
	require.Equal(t, "token ***\n", log.String())
}

func TestLimits(t *testing.T) {
	const script = "exec dd if=/dev/zero of=/dev/null bs=100M count=2000"
	_, err := Step{Script: script, MaxMemory: 50 << 20}.Run(t.Context(), new(strings.Builder))
	require.ErrorIs(t, err, execx.ErrMemoryLimit)
	_, err = Step{Script: "exec sleep 30", Timeout: 100 * time.Millisecond}.Run(t.Context(), new(strings.Builder))
	require.ErrorIs(t, err, context.DeadlineExceeded)
}
