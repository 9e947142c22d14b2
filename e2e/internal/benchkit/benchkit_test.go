package benchkit

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestInterleaveRotates(t *testing.T) {
	var order string
	contender := func(name string) func() error {
		return func() error { order += name; return nil }
	}
	medians, err := Interleave(3, contender("a"), contender("b"))
	require.NoError(t, err)
	require.Len(t, medians, 2)
	require.Equal(t, "abbaab", order)
}

func TestFigures(t *testing.T) {
	require.Equal(t, 2, Median([]int{9, 1, 2}))
	require.Equal(t, 1230*time.Microsecond, Round(1234567))
}

func TestTable(t *testing.T) {
	table := Table{{"a", "b"}}
	table.Add("1 µs", "2")
	var text strings.Builder
	table.Print(&text)
	require.Equal(t, "| a    | b |\n|------|---|\n| 1 µs | 2 |\n\n", text.String())
}
