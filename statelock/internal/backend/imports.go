package backend

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/procsafe/procsafe/internal/hclscan"
)

// ImportDigests identify the root module's import blocks.
func (b Backend) ImportDigests() (digests []string) {
	for _, block := range b.importBlocks() {
		digests = append(digests, block.digest)
	}
	return digests
}

// Imports returns the test of whether an apply imports an address. Blocks with the known digests do not count: they
// were there when the address was created, and so are about something else. What cannot be read imports nothing.
// An encrypted plan is taken to follow the configuration if it is younger.
func (b Backend) Imports(known []string) func(address string) bool {
	_, planned, isReadable := b.PlannedChanges()
	plan, planErr := os.Stat(savedPlan(b.inv))
	exact, anyKey := map[string]bool{}, map[string]bool{}
	for _, block := range b.importBlocks() {
		switch {
		case slices.Contains(known, block.digest) || !isReadable && planErr == nil && plan.ModTime().Before(block.modified):
		case block.ForEach != nil:
			anyKey[withoutKeys(block.To)] = true // only the tool can tell which
		default:
			exact[withoutSpace(block.To)] = true
		}
	}
	return func(address string) bool {
		return (exact[address] || anyKey[withoutKeys(address)]) && (!isReadable || planned[address])
	}
}

func (b Backend) importBlocks() (blocks []importBlock) {
	entries, _ := os.ReadDir(b.inv.Dir) // the tool reports it
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && configFile.MatchString(entry.Name()) {
			text, _ := readOptional(filepath.Join(b.inv.Dir, entry.Name()))
			for _, block := range importBlocks(entry.Name(), text) {
				block.modified, block.digest = info.ModTime(), digest(withoutSpace(block.To + "=" + string(block.ID) + string(block.ForEach)))[:8]
				blocks = append(blocks, block)
			}
		}
	}
	return blocks
}

type importBlock struct {
	To      string
	ForEach json.RawMessage `json:"for_each"`
	ID      json.RawMessage

	digest   string
	modified time.Time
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
				block.ForEach = json.RawMessage(setting.Value.Text)
			case "id", "identity":
				block.ID = json.RawMessage(setting.Value.Text)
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
