// Package gobuild builds the programs of this repository for tests and demos.
package gobuild

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/gofrs/flock"
	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/internal/testkit"
)

// built has this process's programs, by directory. To find one up to date costs as much as a short test.
var built sync.Map

// ForTest is [Program] for a test.
func ForTest(t testing.TB, dir string) string {
	t.Helper()
	program, err := Program(t.Context(), dir)
	require.NoError(t, err)
	return program
}

// Procsafe is [ForTest] for the command.
func Procsafe(t testing.TB) string {
	t.Helper()
	return ForTest(t, "cmd/procsafe")
}

// Program builds the main package in dir, which is relative to the root of the
// repository, into the ignored folder .build and returns the executable. One
// that is up to date is not linked again.
func Program(ctx context.Context, dir string) (string, error) {
	buildDir := filepath.Join(testkit.RepoRoot(), ".build")
	if err := os.MkdirAll(buildDir, 0o755); err != nil {
		return "", err
	}
	program := filepath.Join(buildDir, filepath.Base(dir))
	if _, done := built.Load(dir); done {
		return program, nil
	}

	// Test binaries of several packages ask at once. The library's own lock
	// is not used, so that a fault in it cannot break the rig.
	lock := flock.New(program + ".lock")
	if _, err := lock.TryLockContext(ctx, 50*time.Millisecond); err != nil {
		return "", err
	}
	defer lock.Close()
	if _, done := built.Load(dir); done { // by the test that had the lock
		return program, nil
	}

	build := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", program, ".")
	build.Dir = filepath.Join(testkit.RepoRoot(), dir)
	if out, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building %s: %w\n%s", dir, err, out)
	}
	built.Store(dir, true)
	return program, nil
}
