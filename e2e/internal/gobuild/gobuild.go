// Package gobuild builds the programs of this repository for tests and demos.
package gobuild

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"github.com/procsafe/procsafe/internal/testkit"
)

// Program builds the main package in dir, which is relative to the root of the
// repository, into the ignored folder .build and returns the executable. One
// that is up to date is not linked again.
func Program(ctx context.Context, dir string) (string, error) {
	buildDir := filepath.Join(testkit.RepoRoot(), ".build")
	if err := os.MkdirAll(buildDir, 0o755); err != nil {
		return "", err
	}
	program := filepath.Join(buildDir, filepath.Base(dir))

	// Test binaries of several packages ask at once. The library's own lock
	// is not used, so that a fault in it cannot break the rig.
	lock := flock.New(program + ".lock")
	if _, err := lock.TryLockContext(ctx, 50*time.Millisecond); err != nil {
		return "", err
	}
	defer lock.Close()

	build := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", program, ".")
	build.Dir = filepath.Join(testkit.RepoRoot(), dir)
	if out, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building %s: %w\n%s", dir, err, out)
	}
	return program, nil
}
