package pipes

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestDrainDeadline(t *testing.T) {
	at := func(second int64) time.Time { return time.Unix(1000+second, 0) }
	for name, test := range map[string]struct {
		drain drain
		write write
		want  time.Time
	}{
		"time before the end is free": {drain{began: at(0)}, write{at(-60), 1000}, at(6)},
		"a later Write starts afresh": {drain{began: at(0)}, write{at(4), 1000}, at(10)},
		"a large Write gets longer":   {drain{began: at(0)}, write{at(0), 60_000}, at(65)},
		"a stop cuts it short":        {drain{began: at(0), stopped: at(2)}, write{at(0), 60_000}, at(3)},
		"a Write after the stop":      {drain{began: at(0), stopped: at(2)}, write{at(3), 60_000}, at(4)},
		"Drain is a total":            {drain{limit: 9 * time.Second, began: at(0), stopped: at(2)}, write{at(8), 60_000}, at(9)},
	} {
		require.Equal(t, test.want, test.drain.deadline(test.write), name)
	}
}
