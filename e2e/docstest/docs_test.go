// Package docstest keeps the manual true: its code compiles, its links lead
// somewhere, and it has every message of the command.
package docstest

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/internal/testkit"
)

var (
	goBlock     = regexp.MustCompile("(?ms)^ *```go\n(.*?)^ *```")
	anyBlock    = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	wholeFile   = regexp.MustCompile(`(?m)^package \w+`)
	link        = regexp.MustCompile(`\]\(([^)#:]*)(?:#([^)]*))?\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInAnchor = regexp.MustCompile(`[^a-z0-9_ -]`)
)

// readAll maps the path of each file with the extension to its text.
func readAll(t *testing.T, extension string) map[string]string {
	files := map[string]string{}
	root := testkit.RepoRoot()
	require.NoError(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && path != root && (entry.Name()[0] == '.' || entry.Name() == "testdata"):
			return fs.SkipDir
		case filepath.Ext(path) == extension:
			text, err := os.ReadFile(path)
			files[path] = string(text)
			return err
		}
		return nil
	}))
	require.NotEmpty(t, files)
	return files
}

func unspaced(code string) string { return strings.Join(strings.Fields(code), " ") }

// A block is a whole file, which is compiled here, or an excerpt of a file that
// is compiled anyway.
func TestCodeCompiles(t *testing.T) {
	var compiled strings.Builder
	for _, source := range readAll(t, ".go") {
		compiled.WriteString(unspaced(source))
	}
	dir, overlay, packages := t.TempDir(), map[string]string{}, []string{}
	for page, text := range readAll(t, ".md") {
		for _, match := range goBlock.FindAllStringSubmatchIndex(text, -1) {
			code, line := text[match[2]:match[3]], 1+strings.Count(text[:match[2]], "\n")
			if !wholeFile.MatchString(code) {
				assert.True(t, strings.Contains(compiled.String(), unspaced(code)),
					"%s:%d is neither a whole file nor an excerpt of one", page, line)
				continue
			}
			name := fmt.Sprint("block", len(packages))
			file := filepath.Join(dir, name+".go")
			require.NoError(t, os.WriteFile(file, fmt.Appendf(nil, "//line %s:%d\n%s", page, line, code), 0o644))
			overlay[filepath.Join(testkit.RepoRoot(), "e2e", "docstest", name, "block.go")] = file
			packages = append(packages, "./"+name)
		}
	}
	require.Greater(t, len(packages), 1, "with several packages, go build writes no executable")

	mapping, err := json.Marshal(map[string]any{"Replace": overlay})
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "overlay.json"), mapping, 0o644))
	out, err := exec.Command("go", append([]string{"build", "-overlay", filepath.Join(dir, "overlay.json")}, packages...)...).CombinedOutput()
	require.NoError(t, err, "%s", out)
}

func TestLinksLeadSomewhere(t *testing.T) {
	pages := readAll(t, ".md")
	for page, text := range pages {
		for _, match := range link.FindAllStringSubmatch(anyBlock.ReplaceAllString(text, ""), -1) {
			target := page
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(page), match[1])
			}
			_, err := os.Stat(target)
			if assert.NoError(t, err, page) && match[2] != "" {
				assert.Contains(t, anchors(pages[target]), match[2], "%s links to %s", page, match[1])
			}
		}
	}
}

func anchors(page string) []string {
	var names []string
	for _, match := range heading.FindAllStringSubmatch(page, -1) {
		names = append(names, strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return names
}
