package cmdutil

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestUntilClosed(t *testing.T) {
	kill := make(chan struct{})
	ctx, cancel := UntilClosed(t.Context(), kill)
	defer cancel()
	require.NoError(t, ctx.Err())
	close(kill)
	<-ctx.Done()

	ctx, cancel = UntilClosed(t.Context(), kill)
	defer cancel()
	require.ErrorIs(t, ctx.Err(), context.Canceled)
}
