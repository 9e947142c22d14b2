package tfrig

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/procsafe/procsafe/internal/testkit"
)

// AwaitHeld returns once the journal says that a run has got past the state lock. A runner that is
// killed before it has read the tool's output leaves no evidence, and nothing else tells when it has.
func AwaitHeld(ctx context.Context, journalDir string) error {
	ctx, cancel := context.WithTimeout(ctx, testkit.Patience)
	defer cancel()
	for {
		files, _ := filepath.Glob(filepath.Join(journalDir, "states", "*", "run-*.jsonl"))
		for _, file := range files {
			if facts, _ := os.ReadFile(file); bytes.Contains(facts, []byte(`"held"`)) {
				return nil
			}
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("no run got past the state lock: %w", ctx.Err())
		case <-time.After(time.Millisecond):
		}
	}
}
