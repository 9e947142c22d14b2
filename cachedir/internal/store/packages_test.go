//go:build unix

package store

import (
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/internal/shelf"
)

func newStore(t *testing.T) *Store {
	s, err := Open(t.TempDir(), false, slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	return s
}

// download returns a package, and where its files are.
func download(t *testing.T) (Package, string) {
	files := filepath.Join(t.TempDir(), "files")
	require.NoError(t, os.Mkdir(files, 0o755))
	require.NoError(t, os.WriteFile(filepath.Join(files, "provider"), []byte("whole"), 0o755))
	digest, err := HashDir(t.Context(), files)
	require.NoError(t, err)
	return Package{Release{"example.com/test/a", "1.0.0", Platform}, digest}, files
}

func TestADownloadIsTakenOnlyInPlaceOfNoneOrADamagedOne(t *testing.T) {
	s := newStore(t)
	pkg, first := download(t)
	require.NoError(t, s.Packages.Publish(t.Context(), pkg, first))
	require.NoDirExists(t, first)
	require.Equal(t, []Package{pkg}, s.Packages.Of(pkg.Release))

	_, second := download(t)
	require.NoError(t, s.Packages.Publish(t.Context(), pkg, second))
	require.DirExists(t, second)

	require.NoError(t, os.Truncate(filepath.Join(s.Packages.Files(pkg), "provider"), 1))
	require.NoError(t, s.Packages.Publish(t.Context(), pkg, second))
	require.NoDirExists(t, second)
	require.False(t, s.Packages.Damaged(t.Context(), pkg))
	require.Empty(t, disk.Names(s.Shelf.Work))
}

func TestADownloadThatCannotBeStoredStaysWhereItWas(t *testing.T) {
	s := newStore(t)
	pkg, files := download(t)
	require.NoError(t, os.WriteFile(s.path(packagesDir), nil, 0o600))
	require.Error(t, s.Packages.Publish(t.Context(), pkg, files))
	require.FileExists(t, filepath.Join(files, "provider"))
}

func TestAStagesLinkKeepsAPackageOnlyWhileItsInitLives(t *testing.T) {
	s := newStore(t)
	pkg, files := download(t)
	require.NoError(t, s.Packages.Publish(t.Context(), pkg, files))
	stage, err := s.NewStage(t.Context(), "init")
	require.NoError(t, err)
	require.NoError(t, Link(s.Packages.Files(pkg), pkg.In(stage.Plugins)))
	items, err := s.List()
	require.NoError(t, err)
	require.True(t, items[0].InUse)

	report, err := s.Prune(t.Context(), shelf.Limits{MaxBytes: 1}, 0) // nobody holds the stage's lock
	require.NoError(t, err)
	require.Len(t, report.Removed, 2)
	require.False(t, s.Packages.Has(pkg))
}
