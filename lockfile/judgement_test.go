package lockfile

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestTicketsSurviveTheirEncoding(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for _, renewed := range []int64{0, 1, beatCycle - 1, random.Int64N(beatCycle), random.Int64N(beatCycle)} {
		for _, shared := range []bool{false, true} {
			mine := ticket{cellSize, shared, renewed}
			require.Equal(t, mine, ticketOf(mine.span()))
			require.Less(t, mine.span().length, int64(cellSize))
			require.True(t, mine.validAt((renewed+missedBeats-1)%beatCycle))
			require.False(t, mine.validAt((renewed+missedBeats)%beatCycle))
		}
	}
}

func TestSlotPause(t *testing.T) {
	require.Equal(t, 3*time.Millisecond, slotPauseAfter(0, 4))
	require.Equal(t, 10*time.Millisecond, slotPauseAfter(time.Second, 4))
	require.Equal(t, 25*time.Millisecond, slotPauseAfter(time.Hour, 4))
	require.Equal(t, beat, slotPauseAfter(0, 10000), "the ticket must be renewed")
}
