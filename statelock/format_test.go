//go:build unix

package statelock

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/statelock/internal/journal"
)

func newFakeWithFixture(t *testing.T) *fake {
	f := newFake(t)
	require.NoError(t, os.CopyFS(f.journal, os.DirFS("testdata/format-v1")))
	return f
}

// The fixture has a killed apply on "state" with two refusals of its lock, and
// an errored.tfstate on "unsaved".
func TestFormatV1Opens(t *testing.T) {
	f := newFakeWithFixture(t)
	old := f.audit()
	require.Len(t, old, 2)
	require.Equal(t, journal.Evidence{Backend: "kubernetes", Holder: "gone", Source: "the run of 2026-01-02T03:04:05Z fits the lock, and all its processes have ended"}, old[1].Evidence)
	lock := old[1].Lock
	f.write("lock", lockError(Info{ID: lock.ID, Operation: lock.Operation, Who: lock.Who, Created: lock.Created}))

	// Its record does not say that it got the lock, so that takes a person.
	f.refuses(Options{Policy: Policy{ForceUnlock: Auto, AfterApply: true}}, "the run of 2026-01-02T03:04:05Z has ended, but was not seen")
	require.True(t, f.recovers(Options{Policy: Policy{ForceUnlock: Yes, LockIdentifier: lock.ID}}).StateMayBeIncomplete)
	require.Equal(t, old, f.audit()[:2])

	report, err := f.open(Options{}).RunFunc(t.Context(), "unsaved", Workspace{Dir: f.dir}, func(context.Context) error { return nil })
	require.ErrorIs(t, err, ErrUnsavedState)
	kept, err := os.ReadFile(report.UnsavedState)
	require.NoError(t, err)
	require.Contains(t, string(kept), `"serial": 1`)
}

func TestNewerFormatIsRefusedAndLeftAlone(t *testing.T) {
	for _, pattern := range []string{"format.json", "states/*/runs.json"} {
		t.Run(pattern, func(t *testing.T) {
			f := newFakeWithFixture(t)
			guard := f.open(Options{})
			files, err := filepath.Glob(filepath.Join(f.journal, pattern))
			require.NoError(t, err)
			const newer = `{"version":2,"runs":"of another shape"}`
			require.NoError(t, os.WriteFile(files[0], []byte(newer), 0o600))

			_, err = guard.Run(t.Context(), "state", f.command("plan"))
			require.ErrorContains(t, err, files[0]+" has format version 2")
			_, err = Open(f.journal, Options{})
			require.Equal(t, !strings.Contains(pattern, "/"), err != nil)

			require.Empty(t, f.calls())
			after, err := os.ReadFile(files[0])
			require.NoError(t, err)
			require.Equal(t, newer, string(after))
		})
	}
}
