package lockfile

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/lockfile/internal/sidefile"
)

func TestSlotPause(t *testing.T) {
	require.Equal(t, 3*time.Millisecond, slotPauseAfter(0, 4))
	require.Equal(t, 10*time.Millisecond, slotPauseAfter(time.Second, 4))
	require.Equal(t, 25*time.Millisecond, slotPauseAfter(time.Hour, 4))
	require.Equal(t, sidefile.Tick, slotPauseAfter(0, 10000), "the ticket must be renewed")
}
