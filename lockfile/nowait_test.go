package lockfile_test

import (
	"context"
	"os"
	"testing"

	"github.com/gofrs/flock"
	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/lockfile"
)

func TestSharedNoWaitYieldsToAWriter(t *testing.T) {
	for _, sideFile := range []string{"", "unusable"} {
		path := tempLock(t)
		require.NoError(t, os.WriteFile(path+".procsafe", []byte(sideFile), 0o600))
		unknown := flock.New(path)
		require.NoError(t, unknown.RLock())
		writer := enqueue(t, path, exclusive)
		require.ErrorIs(t, probe(path, shared), lockfile.ErrLocked)
		_ = writer.abort(t)
		require.NoError(t, probe(path, shared))
		require.NoError(t, unknown.Unlock())
	}
}

// A holder that comes straight back with NoWait is quicker than any waiter.
func TestNoWaitLetsAWaiterGoFirst(t *testing.T) {
	for name, acquire := range acquirers {
		t.Run(name, func(t *testing.T) {
			const rounds = 30
			passed := 0
			for range rounds {
				path := tempLock(t)
				lock, err := acquire(patient(t), path, exclusive)
				require.NoError(t, err)
				waiter := enqueueFunc(t, exclusive, func(ctx context.Context, opts lockfile.Options) (*lockfile.Lock, error) {
					return acquire(ctx, path, opts)
				})
				require.NoError(t, lock.Release())
				if lock, err = acquire(patient(t), path, lockfile.Options{NoWait: true}); err == nil {
					passed++
					require.NoError(t, lock.Release())
				}
				waiter.await(t)
			}
			require.Less(t, passed, rounds/10, "only a waiter that gets no processor time may be passed")
		})
	}
}

var acquirers = map[string]func(context.Context, string, lockfile.Options) (*lockfile.Lock, error){
	"Acquire": lockfile.Acquire,
	"AcquireSlot": func(ctx context.Context, dir string, opts lockfile.Options) (*lockfile.Lock, error) {
		return lockfile.AcquireSlot(ctx, dir, 1, opts)
	},
}
