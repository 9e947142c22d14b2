package sidefile

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTicketsSurviveTheirEncoding(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for _, renewed := range []int64{0, 1, tickCycle - 1, random.Int64N(tickCycle), random.Int64N(tickCycle)} {
		for _, shared := range []bool{false, true} {
			mine := Ticket{ticketSpacing, shared, renewed}
			require.Equal(t, mine, ticketOf(mine.span()))
			require.Less(t, mine.span().length, int64(ticketSpacing))
			require.True(t, mine.validAt((renewed+missedTicks-1)%tickCycle))
			require.False(t, mine.validAt((renewed+missedTicks)%tickCycle))
		}
	}
}
