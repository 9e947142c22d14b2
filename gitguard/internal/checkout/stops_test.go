package checkout

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/internal/disk"
)

func TestARunThatFollowsACheckoutAtOnceMayHaveWrittenItsFiles(t *testing.T) {
	at := func(milliseconds int64) time.Time { return time.UnixMilli(1_700_000_000_001 + milliseconds) }
	run := stop{since: at(0), indexed: at(6)}
	file := disk.Stamp{Modified: at(30), Changed: at(30)}
	require.True(t, run.mayHaveWritten(file, at(4)), "the checkout before saw it whole")
	require.False(t, run.mayHaveWritten(file, at(20)), "it was whole after the run began, and was edited then")
}
