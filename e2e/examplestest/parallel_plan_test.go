package examplestest

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/e2e/internal/console"
	"github.com/procsafe/procsafe/e2e/internal/gobuild"
	"github.com/procsafe/procsafe/e2e/internal/registry"
	"github.com/procsafe/procsafe/e2e/internal/tfrig"
	"github.com/procsafe/procsafe/internal/testkit"
)

// releaseZip holds a script that runs the real tool, which keeps it small.
func releaseZip(t *testing.T, tool string) []byte {
	var archive bytes.Buffer
	writer := zip.NewWriter(&archive)
	header := &zip.FileHeader{Name: "terraform"}
	header.SetMode(0o755)
	file, err := writer.CreateHeader(header)
	require.NoError(t, err)
	fmt.Fprintf(file, "#!/bin/sh\nexec %s \"$@\"\n", testkit.ShellQuote(tool))
	require.NoError(t, writer.Close())
	return archive.Bytes()
}

func TestParallelPlanSharesToolCacheAndSlots(t *testing.T) {
	reg := registry.ForTest(t, tinyProvider)
	rig, dir := tfrig.ForTest(t, testkit.Terraform, reg), t.TempDir()
	release := releaseZip(t, rig.Tool)
	var fetches atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fetches.Add(1)
		_, _ = w.Write(release)
	}))
	defer server.Close()
	start := func(sum string, roots ...string) *console.Program {
		for _, root := range roots {
			// A plan fails if another is in progress.
			alone := "flock --nonblock " + testkit.ShellQuote(filepath.Join(dir, "witness")) + " sleep 0.2"
			require.NoError(t, tfrig.WriteRoot(filepath.Join(dir, root), tfrig.Uses(tinyProvider), tfrig.Pause(tinyProvider, alone)))
		}
		args := []string{"-data", "data", "-url", server.URL, "-sha256", sum, "-slots", "1", "-max-bytes", "1"}
		cmd := rig.Program(dir, gobuild.ForTest(t, "examples/parallel-plan"), append(args, roots...)...)
		return console.Start(t, cmd)
	}

	require.Contains(t, start("00", "a").Exits(1), "check -url and -sha256")

	fetches.Store(0)
	sum := fmt.Sprintf("%x", sha256.Sum256(release))
	first, second := start(sum, "a", "b"), start(sum, "c", "d")
	require.Regexp(t, `(?s)^[ab]: planned.*[ab]: planned.*pruned`, first.Exits(0))
	second.Exits(0)
	require.EqualValues(t, 1, fetches.Load())
	require.Equal(t, 1, reg.Downloads())

	_, err := rig.Run(filepath.Join(dir, "a"), "plan")
	require.NoError(t, err, "pruning to one byte spared the provider that the workspace links to")
}
