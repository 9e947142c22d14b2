package backend

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/procsafe/procsafe/internal/hclscan"
)

// Imports returns the test of whether an apply imports an address. What cannot be read imports nothing.
// A saved plan that cannot be read, as an encrypted one, is taken to follow the configuration if it is
// younger than all of that, and than after.
func (b Backend) Imports(after time.Time) func(address string) bool {
	if _, imports, ok := b.PlannedChanges(); ok {
		return func(address string) bool { return imports[address] }
	}
	exact, anyKey := map[string]bool{}, map[string]bool{}
	plan, planErr := os.Stat(savedPlan(b.inv))
	entries, _ := os.ReadDir(b.inv.Dir)
	for _, entry := range entries {
		info, err := entry.Info()
		if err != nil || !configFile.MatchString(entry.Name()) || planErr == nil && (plan.ModTime().Before(info.ModTime()) || plan.ModTime().Before(after)) {
			continue
		}
		text, _ := readOptional(filepath.Join(b.inv.Dir, entry.Name()))
		for _, block := range importBlocks(entry.Name(), text) {
			if block.ForEach != nil {
				anyKey[withoutKeys(block.To)] = true // only the tool can tell which
			} else {
				exact[withoutSpace(block.To)] = true
			}
		}
	}
	return func(address string) bool { return exact[address] || anyKey[withoutKeys(address)] }
}

type importBlock struct {
	To      string
	ForEach json.RawMessage `json:"for_each"`
}

func importBlocks(name, text string) (blocks []importBlock) {
	if !strings.Contains(text, "import") {
		return nil
	}
	if strings.HasSuffix(name, ".json") {
		file, _ := asObject([]byte(text))
		if json.Unmarshal(file["import"], &blocks) != nil {
			blocks = make([]importBlock, 1)
			_ = json.Unmarshal(file["import"], &blocks[0])
		}
		return blocks
	}
	items, _ := hclscan.File(text).Items()
	for _, item := range items {
		if !item.IsBlock || item.Name != "import" {
			continue
		}
		var block importBlock
		settings, _ := item.Value.Items()
		for _, setting := range settings {
			switch setting.Name {
			case "to":
				block.To = setting.Value.Text
			case "for_each":
				block.ForEach = json.RawMessage("{}")
			}
		}
		blocks = append(blocks, block)
	}
	return blocks
}

const quoted = `"(?:[^"\\]|\\.)*"`

var (
	stringOrSpace = regexp.MustCompile(`(` + quoted + `)|\s+|/\*.*?\*/|(?:#|//).*`)
	anyIndex      = regexp.MustCompile(`\[(?:` + quoted + `|\[[^\]]*\]|[^\]])*\]`)
)

func withoutSpace(address string) string { return stringOrSpace.ReplaceAllString(address, "$1") }

func withoutKeys(address string) string { return anyIndex.ReplaceAllString(withoutSpace(address), "") }
