package journal

import (
	"bytes"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/statelock/internal/tooltext"
)

// A stuckLog takes nothing until it is freed, and then reports a full disk.
type stuckLog struct {
	free  chan struct{}
	lines int
}

func (l *stuckLog) Add(lines []byte) error {
	<-l.free
	l.lines += bytes.Count(lines, []byte("\n")) + 1
	return syscall.ENOSPC
}

func (l *stuckLog) Flush() error { <-l.free; return nil }
func (l *stuckLog) Close() error { return nil }

// With a wait for each event, this would take hours.
func TestADiskThatHangsHoldsNoOutputBack(t *testing.T) {
	const events = 200_000
	log := &stuckLog{free: make(chan struct{})}
	recorder := newRecorder(log, func(bool) error { return nil })
	for range events {
		recorder.Add(tooltext.Event{Address: "t.a"})
		recorder.Write()
	}
	close(log.free)
	require.ErrorIs(t, recorder.Close(true), syscall.ENOSPC)
	require.Equal(t, events, log.lines)
}
