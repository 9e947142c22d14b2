package spans

import (
	"log/slog"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAStepThatNobodyFollowsAllocatesNothing(t *testing.T) {
	ctx := t.Context()
	require.Zero(t, testing.AllocsPerRun(100, func() {
		_, span := Start(ctx, "step", slog.String("dir", "a"))
		span.End(nil, slog.Int("attempts", 1), slog.Bool("changed", true))
	}))
}
