package journal

import (
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestDeadRunnersRecordCoversOnlyAShortTime(t *testing.T) {
	seen := time.Unix(1000, 0)
	for _, c := range []struct {
		outcome      Outcome
		found, ended time.Duration
	}{
		{Unrecorded, time.Second, time.Second},
		{Unrecorded, 24 * time.Hour, orphanWindow},
		{Interrupted, time.Second, 0},
	} {
		run := Run{Seen: seen, Outcome: c.outcome}
		run.end(c.found)
		require.Equal(t, seen.Add(c.ended), run.Ended)
	}
}

func TestAuditLogRotatesAndIsBounded(t *testing.T) {
	j, err := Open(t.TempDir(), slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	for range oldAuditFiles + 3 {
		require.NoError(t, j.Audit(t.Context(), &Entry{Reason: "earlier"}))
		require.NoError(t, os.Truncate(j.auditPath(0), maxAuditBytes))
	}
	require.NoError(t, j.Audit(t.Context(), &Entry{Reason: "newest"}))

	files, err := filepath.Glob(filepath.Join(j.dir, "audit*"))
	require.NoError(t, err)
	require.Len(t, files, oldAuditFiles+1)
	current, err := os.ReadFile(j.auditPath(0))
	require.NoError(t, err)
	require.Contains(t, string(current), "newest")
	require.NotContains(t, string(current), "earlier")
}
