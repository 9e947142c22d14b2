package tf

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/internal/tf/hcl"
)

// IsConfigFile reports whether either tool reads a file of that name as a part of a module.
func IsConfigFile(name string) bool {
	extension := filepath.Ext(strings.TrimSuffix(name, ".json"))
	return !strings.HasPrefix(name, ".") && (extension == ".tf" || extension == ".tofu")
}

// A Body is a configuration file, a block or a value, in either syntax. Nothing is evaluated, and
// a part that the tool is about to reject is empty.
type Body struct {
	Text   string // as it is written; of an HCL block, what is between the braces
	IsJSON bool
}

// A Block is a body with its type and labels.
type Block struct {
	Type   string
	Labels []string
	Body
}

// An Attribute is a setting in a body, or a field of an object.
type Attribute struct {
	Name string
	Body
}

// ParseConfig reads text in the syntax that the file's name gives it.
func ParseConfig(name, text string) (Body, error) {
	body := Body{Text: hcl.File(text).Text, IsJSON: strings.HasSuffix(name, ".json")}
	if !body.IsJSON {
		_, err := body.span().Items()
		return body, err
	}
	if !json.Valid([]byte(body.Text)) {
		return body, errors.New("not valid JSON")
	}
	return body, nil
}

// ReadModule calls visit for the blocks in dir's configuration files, as [Body.BlocksOf] picks them,
// until ctx ends. It returns the names of the files that cannot be read or parsed, and "." for a dir
// that is there and cannot be listed.
func ReadModule(ctx context.Context, dir string, labels map[string]int, visit func(Block)) (unread []string) {
	const maxFileSize = 16 << 20
	names, err := disk.List(dir)
	if err != nil {
		unread = append(unread, ".")
	}
	for _, name := range names {
		if !IsConfigFile(name) {
			continue
		} else if ctx.Err() != nil {
			return append(unread, name)
		}
		text, readErr := disk.ReadLimited(filepath.Join(dir, name), maxFileSize)
		file, err := ParseConfig(name, string(text))
		if readErr != nil || err != nil {
			unread = append(unread, name)
		}
		for _, block := range file.BlocksOf(labels) {
			visit(block)
		}
	}
	return unread
}

func (b Body) span() hcl.Span { return hcl.Span{Text: b.Text} }

// Blocks returns the blocks of one type. It has to be told how many labels they have, since
// in JSON a label looks like any other level.
func (b Body) Blocks(kind string, labels int) []Block {
	return b.BlocksOf(map[string]int{kind: labels})
}

// BlocksOf is [Body.Blocks] for several types, with the number of labels of each. It reads the text once.
func (b Body) BlocksOf(labels map[string]int) (blocks []Block) {
	if b.IsJSON {
		for _, member := range b.Attributes() {
			if count, wanted := labels[member.Name]; wanted {
				blocks = append(blocks, member.jsonBlocks(member.Name, nil, count)...)
			}
		}
		return blocks
	}
	items, _ := b.span().Items()
	for _, item := range items {
		if count, wanted := labels[item.Name]; wanted && item.IsBlock && len(item.Labels) == count {
			blocks = append(blocks, Block{item.Name, item.Labels, Body{Text: item.Value.Text}})
		}
	}
	return blocks
}

func (b Body) jsonBlocks(kind string, labels []string, wanted int) (blocks []Block) {
	for _, object := range b.jsonObjects() {
		if len(labels) == wanted {
			blocks = append(blocks, Block{kind, labels, object})
			continue
		}
		for _, member := range object.Attributes() {
			blocks = append(blocks, member.jsonBlocks(kind, append(slices.Clip(labels), member.Name), wanted)...)
		}
	}
	return blocks
}

// jsonObjects allows for an array, which at any level stands for several objects.
func (b Body) jsonObjects() (objects []Body) {
	several := []json.RawMessage{json.RawMessage(strings.TrimSpace(b.Text))}
	if strings.HasPrefix(string(several[0]), "[") {
		_ = json.Unmarshal([]byte(b.Text), &several)
	}
	for _, raw := range several {
		if strings.HasPrefix(string(raw), "{") {
			objects = append(objects, Body{Text: string(raw), IsJSON: true})
		}
	}
	return objects
}

// Attributes returns the settings of a body, or the fields of an object. In JSON they include its blocks.
func (b Body) Attributes() (attributes []Attribute) {
	if b.IsJSON {
		for _, object := range b.jsonObjects() {
			var members map[string]json.RawMessage
			_ = json.Unmarshal([]byte(object.Text), &members)
			delete(members, "//") // a comment
			for _, name := range slices.Sorted(maps.Keys(members)) {
				attributes = append(attributes, Attribute{name, Body{Text: string(members[name]), IsJSON: true}})
			}
		}
		return attributes
	}
	items, isObject := b.span().Object()
	if !isObject {
		items, _ = b.span().Items()
	}
	for _, item := range items {
		if !item.IsBlock {
			attributes = append(attributes, Attribute{item.Name, Body{Text: item.Value.Text}})
		}
	}
	return attributes
}

// Get returns the value of an attribute, whose Text is "" if there is none.
func (b Body) Get(name string) Body {
	for _, attribute := range b.Attributes() {
		if attribute.Name == name {
			return attribute.Body
		}
	}
	return Body{}
}

// Literal returns a value that is one string with no template, and in HCL with no escape.
func (b Body) Literal() (text string, is bool) {
	if !b.IsJSON {
		return b.span().Literal()
	}
	is = strings.HasPrefix(b.Text, `"`) && json.Unmarshal([]byte(b.Text), &text) == nil
	return text, is && !strings.Contains(text, "${")
}

// String returns the value of a string, or any other expression as it is written.
func (b Body) String() string {
	if text, is := b.Literal(); is || text != "" {
		return text
	}
	return b.Text
}
