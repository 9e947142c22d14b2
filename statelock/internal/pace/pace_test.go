package pace

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestAWriterIsWaitedForUntilItHasOnceBeenTooSlow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backlog := NewBacklog()
		waited := func(writeTime time.Duration) time.Duration {
			began, ended := time.Now(), make(chan struct{})
			defer func() { <-ended }()
			go func() {
				defer close(ended)
				backlog.Await(t.Context(), Forever)
				defer backlog.Take()()
				time.Sleep(writeTime)
			}()
			backlog.Drain(time.Minute)
			return time.Since(began)
		}
		require.Equal(t, time.Second, waited(time.Second))
		require.Equal(t, time.Minute, waited(time.Hour))
		require.Zero(t, waited(time.Second))
	})
}
