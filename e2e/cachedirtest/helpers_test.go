package cachedirtest

import (
	"context"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/cachedir"
	"github.com/procsafe/procsafe/e2e/internal/registry"
	"github.com/procsafe/procsafe/internal/testkit"
)

func write(t *testing.T, path, text string) {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o777))
	require.NoError(t, os.WriteFile(path, []byte(text), 0o755))
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}

func lockOf(t *testing.T, dir string) string {
	t.Helper()
	return read(t, filepath.Join(dir, lockName))
}

func h1Of(t *testing.T, hexadecimal string) string {
	sum, err := hex.DecodeString(hexadecimal)
	require.NoError(t, err)
	return "h1:" + base64.StdEncoding.EncodeToString(sum)
}

func outputOf(err error) string {
	var failure *cachedir.Error
	if errors.As(err, &failure) {
		return failure.Output
	}
	return ""
}

func receive[T any](t *testing.T, events <-chan T) T {
	t.Helper()
	select {
	case event := <-events:
		return event
	case <-time.After(testkit.Patience):
		t.Fatal("the event did not come")
		panic("unreachable")
	}
}

// stall holds every download of the provider half-way until release is called.
func (w *world) stall(pkg registry.Package) (arrived <-chan struct{}, release func()) {
	arrivals, gate := make(chan struct{}, 16), make(chan struct{})
	w.reg.SetFaults(func(req registry.Request) registry.Fault {
		if req.Step != registry.Download || req.Name != pkg.Name || req.Version != pkg.Version {
			return registry.Fault{}
		}
		arrivals <- struct{}{}
		return registry.Fault{Stall: gate}
	})
	return arrivals, sync.OnceFunc(func() { close(gate) })
}

// A logRecorder keeps the log, and lets a test wait for a line.
type logRecorder struct {
	mu      sync.Mutex
	text    strings.Builder
	changed chan struct{}
}

func newLogRecorder() *logRecorder { return &logRecorder{changed: make(chan struct{})} }

func (r *logRecorder) logger() *slog.Logger {
	return slog.New(slog.NewTextHandler(r, &slog.HandlerOptions{Level: slog.LevelDebug}))
}

func (r *logRecorder) Write(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	close(r.changed)
	r.changed = make(chan struct{})
	return r.text.Write(p)
}

func (r *logRecorder) String() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.text.String()
}

func (r *logRecorder) await(t *testing.T, phrase string, times int) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
	defer cancel()
	for {
		r.mu.Lock()
		found, changed := strings.Count(r.text.String(), phrase), r.changed
		r.mu.Unlock()
		if found >= times {
			return
		}
		select {
		case <-changed:
		case <-ctx.Done():
			t.Fatalf("%q was not logged:\n%s", phrase, r)
		}
	}
}

func (r *logRecorder) count(phrase string) int { return strings.Count(r.String(), phrase) }
