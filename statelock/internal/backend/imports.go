package backend

import (
	"archive/zip"
	"encoding/json"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/procsafe/procsafe/internal/hclscan"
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

var importsHeading = regexp.MustCompile(`(?m)^` + ImportsHeading + `([\w-]+)`)

// Imports returns the test of whether an apply imports an object. What cannot be read imports nothing.
//
// A block can have another form of the object's ID. Then it must not be about something else: its digest
// is none of the known ones, which were there when the object was created, and its file is for none but these applies.
func (b Backend) Imports(known, applies []string) func(address, id string) bool {
	_, planned, isReadable := b.PlannedChanges()
	type object struct{ address, id string }
	byID, exact, anyKey := map[object]bool{}, map[string]bool{}, map[string]bool{}
	for _, block := range b.importBlocks() {
		if id, isLiteral := (hclscan.Span{Text: string(block.ID)}).Literal(); isLiteral && id != "" {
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

// importBlocks reads the copy of the root module in a saved plan. An encrypted plan is taken to follow the older files of the directory.
func (b Backend) importBlocks() (blocks []importBlock) {
	root, isLater := os.DirFS(b.inv.Dir), func(fs.FileInfo) bool { return false }
	if plan, err := os.Stat(savedPlan(b.inv)); err == nil && plan.Mode().IsRegular() {
		if archive, err := zip.OpenReader(savedPlan(b.inv)); err == nil {
			defer archive.Close()
			root, _ = fs.Sub(archive, "tfconfig/m-") // the name is valid
		} else {
			isLater = func(file fs.FileInfo) bool { return file.ModTime().After(plan.ModTime()) }
		}
	}
	entries, _ := fs.ReadDir(root, ".") // the tool reports it
	for _, entry := range entries {
		info, err := fs.Stat(root, entry.Name())
		if err != nil || !configFile.MatchString(entry.Name()) || !info.Mode().IsRegular() || info.Size() > maxSettings || isLater(info) {
			continue
		}
		data, _ := fs.ReadFile(root, entry.Name())
		text := strings.TrimPrefix(string(data), "\ufeff")
		heading := importsHeading.FindStringSubmatch(text)
		for _, block := range importBlocks(entry.Name(), text) {
			if heading != nil {
				block.apply = heading[1]
			}
			block.digest = digest(withoutSpace(block.To + "=" + string(block.ID) + string(block.ForEach)))[:8]
			blocks = append(blocks, block)
		}
	}
	return blocks
}

type importBlock struct {
	To      string
	ForEach json.RawMessage `json:"for_each"`
	ID      json.RawMessage

	digest string
	apply  string // from its file's heading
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
