package lockfile_test

import (
	"context"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/internal/testkit"
	"github.com/procsafe/procsafe/lockfile"
)

func TestMain(m *testing.M) { testkit.Main(m, helpers) }

var (
	exclusive = lockfile.Options{}
	shared    = lockfile.Options{Shared: true}
)

func tempLock(t *testing.T) string { return filepath.Join(t.TempDir(), "lock") }

func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
	t.Cleanup(cancel)
	return ctx
}

// hold takes a lock, until the end of the test at the latest.
func hold(t *testing.T, path string, opts lockfile.Options) *lockfile.Lock {
	t.Helper()
	lock, err := lockfile.Acquire(patient(t), path, opts)
	require.NoError(t, err)
	t.Cleanup(func() { _ = lock.Release() })
	return lock
}

// probe reports what NoWait finds, and leaves the lock as it was.
func probe(path string, opts lockfile.Options) error {
	opts.NoWait = true
	return lockfile.Do(context.Background(), path, opts, func(context.Context) error { return nil })
}

// A pending is an Acquire in a goroutine.
type pending struct {
	cancel context.CancelFunc
	holder lockfile.Holder
	done   chan struct{}
	lock   *lockfile.Lock
	err    error
}

// enqueue returns once an Acquire is waiting.
func enqueue(t *testing.T, path string, opts lockfile.Options) *pending {
	t.Helper()
	return enqueueFunc(t, opts, func(ctx context.Context, opts lockfile.Options) (*lockfile.Lock, error) {
		return lockfile.Acquire(ctx, path, opts)
	})
}

func enqueueFunc(t *testing.T, opts lockfile.Options, acquire func(context.Context, lockfile.Options) (*lockfile.Lock, error)) *pending {
	t.Helper()
	ctx, cancel := context.WithCancel(patient(t))
	p := &pending{cancel: cancel, done: make(chan struct{})}
	t.Cleanup(func() {
		cancel()
		if <-p.done; p.lock != nil {
			_ = p.lock.Release()
		}
	})
	waiting := make(chan lockfile.Holder, 1)
	opts.OnWait = func(holder lockfile.Holder) { waiting <- holder }
	go func() {
		defer close(p.done)
		p.lock, p.err = acquire(ctx, opts)
	}()
	select {
	case p.holder = <-waiting:
	case <-p.done:
		require.FailNow(t, "did not wait", "error: %v", p.err)
	}
	return p
}

func (p *pending) await(t *testing.T) *lockfile.Lock {
	t.Helper()
	<-p.done
	require.NoError(t, p.err)
	return p.lock
}

func (p *pending) abort(t *testing.T) error {
	t.Helper()
	p.cancel()
	<-p.done
	require.ErrorIs(t, p.err, context.Canceled)
	return p.err
}
