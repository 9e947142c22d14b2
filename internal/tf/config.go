package tf

import (
	"encoding/json"
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"strings"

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

// A Block is a body with its labels.
type Block struct {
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

func (b Body) span() hcl.Span { return hcl.Span{Text: b.Text} }

// Blocks returns the blocks of one type. It has to be told how many labels they have, since
// in JSON a label looks like any other level.
func (b Body) Blocks(kind string, labels int) (blocks []Block) {
	if b.IsJSON {
		for _, member := range b.Attributes() {
			if member.Name == kind {
				blocks = append(blocks, member.jsonBlocks(nil, labels)...)
			}
		}
		return blocks
	}
	items, _ := b.span().Items()
	for _, item := range items {
		if item.IsBlock && item.Name == kind && len(item.Labels) == labels {
			blocks = append(blocks, Block{item.Labels, Body{Text: item.Value.Text}})
		}
	}
	return blocks
}

func (b Body) jsonBlocks(labels []string, wanted int) (blocks []Block) {
	for _, object := range b.jsonObjects() {
		if len(labels) == wanted {
			blocks = append(blocks, Block{labels, object})
			continue
		}
		for _, member := range object.Attributes() {
			blocks = append(blocks, member.jsonBlocks(append(slices.Clip(labels), member.Name), wanted)...)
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
