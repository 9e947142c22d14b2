package lockfile

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestMayJoinReaders(t *testing.T) {
	started := time.Unix(1000, 0)
	reader := func(since time.Duration, depth int) record {
		return record{Holder{Since: started.Add(since)}, true, depth}
	}
	for name, c := range map[string]struct {
		holders []record
		waited  time.Duration
		depth   int // 0: stays in the queue
	}{
		"too soon":               {[]record{reader(-1, 0)}, 2 * time.Second, 0},
		"nested":                 {[]record{reader(-1, 0)}, 3 * time.Second, 1},
		"unknown holder":         {nil, 3 * time.Second, 1},
		"a writer is inside":     {[]record{{}}, time.Hour, 0},
		"readers came later":     {[]record{reader(1, 0)}, time.Hour, 0},
		"only passers, too soon": {[]record{reader(-1, 1)}, 11 * time.Second, 0},
		"only passers":           {[]record{reader(-1, 1)}, 12 * time.Second, 2},
		"outermost counts":       {[]record{reader(-1, 2), reader(-1, 0)}, 3 * time.Second, 1},
		"absurd depth":           {[]record{reader(-1, 1<<30)}, time.Hour, 0},
	} {
		depth, ok := mayJoinReaders(c.holders, started, started.Add(c.waited))
		if require.Equal(t, c.depth > 0, ok, name); ok {
			require.Equal(t, c.depth, depth, name)
		}
	}
}

// Readers arrive every second, for ever, behind a writer that came at 0.
func TestSlowReadersCannotStarveAWriter(t *testing.T) {
	for _, hold := range []int64{2, 5, 10, 60, 100} {
		inside := []record{{Holder{Since: time.Unix(0, 0)}, true, 0}}
		var queued []time.Time
		for second := int64(1); len(inside) > 0; second++ {
			require.Less(t, second, 7*hold, "readers that hold for %d s", hold)
			now := time.Unix(second, 0)
			queued = append(queued, now)
			for len(inside) > 0 && second-inside[0].Since.Unix() >= hold {
				inside = inside[1:]
			}
			queued = slices.DeleteFunc(queued, func(started time.Time) bool {
				if len(inside) == 0 {
					return false
				}
				depth, ok := mayJoinReaders(inside, started, now)
				if ok {
					inside = append(inside, record{Holder{Since: now}, true, depth})
				}
				return ok
			})
		}
	}
}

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
