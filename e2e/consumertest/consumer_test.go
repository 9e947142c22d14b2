// Package consumertest adopts the library from a new module, as a user would.
package consumertest

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/e2e/internal/gobuild"
	"github.com/procsafe/procsafe/internal/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m, nil) }

func TestGoGetThenVendor(t *testing.T) {
	testkit.SkipInSample(t) // it compiles the library twice more
	url, commit, env := gobuild.Publish(t)
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS("testdata")))
	want := commit + "\nexit status 7\nfalse"

	gobuild.Run(t, dir, env, "go", "mod", "init", "consumer")
	gobuild.Run(t, dir, env, "go", "get", gobuild.Module+"@main")
	require.Equal(t, want, gobuild.Run(t, dir, env, "go", "run", ".", url, t.TempDir()))

	gobuild.Run(t, dir, env, "go", "mod", "vendor")
	offline := []string{"GOPROXY=off", "GOMODCACHE=" + t.TempDir(), "GOWORK=off", "GOFLAGS=-mod=vendor"}
	require.Equal(t, want, gobuild.Run(t, dir, offline, "go", "run", ".", url, t.TempDir()))
}
