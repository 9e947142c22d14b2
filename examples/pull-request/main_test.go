package main

import (
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"
)

// e2e/recipetest runs the whole program.
func TestOnlyTheCheckoutsOwnPlansAreRemoved(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "checkout")
	require.NoError(t, removePlans(dir), "there is no checkout yet")

	require.NoError(t, os.CopyFS(dir, fstest.MapFS{
		"app/default.tfplan": {}, "app/main.tf": {}, "app/.terraform/modules/m/fixture.tfplan": {},
	}))
	require.NoError(t, removePlans(dir))
	require.NoFileExists(t, filepath.Join(dir, "app/default.tfplan"))
	require.FileExists(t, filepath.Join(dir, "app/main.tf"))
	require.FileExists(t, filepath.Join(dir, "app/.terraform/modules/m/fixture.tfplan"))
}
