package backend

import (
	"archive/zip"
	"cmp"
	"encoding/json"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/procsafe/procsafe/internal/tf"
)

// ImportDigests identify the root module's import blocks.
func (b Backend) ImportDigests() (digests []string) {
	for _, block := range b.importBlocks() {
		digests = append(digests, block.digest())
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
		if id, isLiteral := block.id.Literal(); isLiteral && id != "" {
			byID[object{withoutSpace(block.to), id}] = true
		}
		switch {
		case slices.Contains(known, block.digest()), block.apply != "" && !slices.Contains(applies, block.apply):
		case block.forEach != "":
			anyKey[withoutKeys(block.to)] = true // only the tool can tell which
		default:
			exact[withoutSpace(block.to)] = true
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
		if err != nil || !tf.IsConfigFile(entry.Name()) || !info.Mode().IsRegular() || info.Size() > maxSettings {
			continue
		}
		data, _ := fs.ReadFile(root, entry.Name())
		blocks = append(blocks, importsIn(entry.Name(), string(data))...)
	}
	return blocks
}

type importBlock struct {
	to, forEach string // as they are written
	id          tf.Body
	apply       string // the ID in the heading above it, or ""
}

func (b importBlock) digest() string {
	return digest(withoutSpace(b.to + "=" + b.id.Text + b.forEach))[:8]
}

// importsIn returns those of one file.
func importsIn(name, text string) (blocks []importBlock) {
	if !strings.Contains(text, "import") {
		return nil
	}
	for i, section := range strings.Split("\n"+strings.TrimPrefix(text, "\ufeff"), "\n"+ImportsHeading) {
		var apply string
		if i > 0 { // it begins with the rest of its heading, which is to stay a comment
			apply, section = applyID.FindString(section), "#"+section
		}
		file, _ := tf.ParseConfig(name, section) // the tool reports it
		for _, block := range file.Blocks("import", 0) {
			id := cmp.Or(block.Get("id"), block.Get("identity"))
			blocks = append(blocks, importBlock{block.Get("to").String(), block.Get("for_each").Text, id, apply})
		}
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
