package backend

import (
	"archive/zip"
	"encoding/json"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/procsafe/procsafe/internal/tf/hcl"
)

// ImportDigests identify the root module's import blocks.
func (b Backend) ImportDigests() (digests []string) {
	for _, block := range b.importBlocks() {
		digests = append(digests, block.digest)
	}
	return digests
}

// ImportsHeading begins a file of import blocks. The ID of the killed apply for which it was printed follows.
const ImportsHeading = "# For killed apply "

var applyID = regexp.MustCompile(`^[\w-]+`)

// Imports returns the test of whether an apply imports an object. What cannot be read imports nothing. show
// returns a saved plan as JSON, which only the tool can do for an encrypted one.
//
// A block can have another form of the object's ID. Then it must not be about something else: its digest
// is none of the known ones, which were there when the object was created, and it was printed for none but these applies.
func (b Backend) Imports(known, applies []string, show func(plan string) []byte) func(address, id string) bool {
	type object struct{ address, id string }
	byID, exact, anyKey := map[object]bool{}, map[string]bool{}, map[string]bool{}
	_, planned, isReadable := b.PlannedChanges()
	if info, err := os.Stat(savedPlan(b.inv)); !isReadable && err == nil && info.Mode().IsRegular() {
		var shown struct {
			Changes []struct {
				Address string
				Change  struct{ Importing *struct{ ID string } }
			} `json:"resource_changes"`
		}
		isReadable, _ = true, json.Unmarshal(show(savedPlan(b.inv)), &shown)
		for _, c := range shown.Changes {
			if c.Change.Importing != nil {
				planned[c.Address], byID[object{c.Address, c.Change.Importing.ID}] = true, true
			}
		}
	}
	for _, block := range b.importBlocks() {
		if id, isLiteral := (hcl.Span{Text: string(block.ID)}).Literal(); isLiteral && id != "" {
			byID[object{withoutSpace(block.To), id}] = true
		}
		switch {
		case slices.Contains(known, block.digest), block.apply != "" && !slices.Contains(applies, block.apply):
		case block.ForEach != nil:
			anyKey[withoutKeys(block.To)] = true // only the tool can tell which
		default:
			exact[withoutSpace(block.To)] = true
		}
	}
	return func(address, id string) bool {
		return (byID[object{address, id}] || exact[address] || anyKey[withoutKeys(address)]) && (!isReadable || planned[address])
	}
}

// importBlocks reads the copy of the root module in a saved plan, unless that is encrypted.
func (b Backend) importBlocks() (blocks []importBlock) {
	root := os.DirFS(b.inv.Dir)
	if plan, err := os.Stat(savedPlan(b.inv)); err == nil && plan.Mode().IsRegular() {
		if archive, err := zip.OpenReader(savedPlan(b.inv)); err == nil {
			defer archive.Close()
			root, _ = fs.Sub(archive, "tfconfig/m-") // the name is valid
		}
	}
	entries, _ := fs.ReadDir(root, ".") // the tool reports it
	for _, entry := range entries {
		info, err := fs.Stat(root, entry.Name())
		if err != nil || !configFile.MatchString(entry.Name()) || !info.Mode().IsRegular() || info.Size() > maxSettings {
			continue
		}
		data, _ := fs.ReadFile(root, entry.Name())
		for i, text := range strings.Split("\n"+strings.TrimPrefix(string(data), "\ufeff"), "\n"+ImportsHeading) {
			var apply string
			if i > 0 {
				apply, text = applyID.FindString(text), "#"+text
			}
			for _, block := range importBlocks(entry.Name(), text) {
				block.apply, block.digest = apply, digest(withoutSpace(block.To + "=" + string(block.ID) + string(block.ForEach)))[:8]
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

	digest string
	apply  string // from the heading above it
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
	items, _ := hcl.File(text).Items()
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
