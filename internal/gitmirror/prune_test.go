package gitmirror

import (
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/internal/shelf"
)

func TestALoanProtectsItselfAndItsMirrorOnlyWhileItIsHeld(t *testing.T) {
	s, k := Store{Dir: t.TempDir(), Log: slog.New(slog.DiscardHandler)}, newKey("https://example.com/a.git", "")
	prune := func() (swept, removed []shelf.Item) {
		swept, err := s.Sweep(t.Context(), false)
		require.NoError(t, err)
		mirrors, err := s.List()
		require.NoError(t, err)
		report, err := shelf.Prune(t.Context(), mirrors, shelf.Limits{MaxBytes: 1}, nil)
		require.NoError(t, err)
		return swept, report.Removed
	}
	l, err := s.borrow(t.Context(), k, "request", nil)
	require.NoError(t, err)
	defer l.close()
	require.NoError(t, makeRepository(l.repo(), "sha1"))
	require.NoError(t, os.WriteFile(filepath.Join(l.repo(), refsFile), []byte("# none\n"), 0o600))
	require.NoError(t, l.publish(t.Context(), nil, history{}))
	swept, removed := prune()
	require.Empty(t, append(swept, removed...))

	require.NoError(t, l.lock.Release()) // as a kill does
	swept, removed = prune()
	require.Len(t, swept, 1)
	require.Equal(t, "example.com/a", removed[0].Name)
	require.Empty(t, disk.Names(s.path(loansDir)))
}
