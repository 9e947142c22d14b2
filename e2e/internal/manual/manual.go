// Package manual finds the code blocks that users are told to paste, so that tests can run them.
package manual

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/internal/testkit"
)

var fenced = regexp.MustCompile("(?s)```\\w*\n(.*?)```")

// Blocks returns the code blocks that contain text, and fails the test if there is none. pages is
// a path or a pattern, from the root of the repository.
func Blocks(t testing.TB, pages, text string) (blocks []string) {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(testkit.RepoRoot(), pages))
	require.NoError(t, err)
	for _, path := range paths {
		page, err := os.ReadFile(path)
		require.NoError(t, err)
		for _, block := range fenced.FindAllStringSubmatch(string(page), -1) {
			if strings.Contains(block[1], text) {
				blocks = append(blocks, block[1])
			}
		}
	}
	require.NotEmpty(t, blocks, "no block of %s contains %q", pages, text)
	return blocks
}
