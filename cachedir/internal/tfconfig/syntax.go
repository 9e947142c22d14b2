package tfconfig

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/procsafe/procsafe/internal/tf/hcl"
)

func (m *module) readHCL(text string) error {
	blocks, err := hcl.File(text).Items()
	for _, block := range blocks {
		if block.Name != "terraform" && len(block.Labels) == 0 {
			continue
		}
		switch block.Name {
		case "terraform":
			for _, inner := range items(block) {
				if inner.Name == "required_providers" {
					m.readRequirements(items(inner))
				}
			}
		case "provider":
			m.require(block.Labels[0], "", attribute(items(block), "version"))
		case "resource", "data", "ephemeral":
			m.useResource(block.Labels[0], attribute(items(block), "provider"))
		case "module":
			m.call(attribute(items(block), "source"), attribute(items(block), "version"))
		}
	}
	return err
}

func (m *module) readRequirements(requirements []hcl.Item) {
	for _, requirement := range requirements {
		if constraints, isString := requirement.Value.Literal(); isString {
			m.require(requirement.Name, "", constraints)
		} else if fields, isObject := requirement.Value.Object(); isObject {
			m.require(requirement.Name, attribute(fields, "source"), attribute(fields, "version"))
		}
	}
}

// items returns nothing for a block that the tool is about to reject.
func items(block hcl.Item) []hcl.Item {
	found, _ := block.Value.Items()
	return found
}

// attribute returns a string's value, or any other expression as it is written.
func attribute(body []hcl.Item, name string) string {
	for _, item := range body {
		if item.Name == name && !item.IsBlock {
			if text, isString := item.Value.Literal(); isString {
				return text
			}
			return item.Value.Text
		}
	}
	return ""
}

func (m *module) readJSON(text string) error {
	root := jsonValue(strings.TrimPrefix(text, "\ufeff"))
	if !json.Valid(root) {
		return errors.New("not valid JSON")
	}
	for _, block := range root.members() {
		for _, inner := range block.value.members() {
			m.readJSONBlock(block.name, inner)
		}
	}
	return nil
}

func (m *module) readJSONBlock(blockType string, block member) {
	switch blockType {
	case "terraform":
		if block.name == "required_providers" {
			for _, required := range block.value.members() {
				m.require(required.name, required.value.field("source"), required.value.text()+required.value.field("version"))
			}
		}
	case "provider":
		m.require(block.name, "", block.value.field("version"))
	case "resource", "data", "ephemeral":
		for _, resource := range block.value.members() {
			m.useResource(block.name, resource.value.field("provider"))
		}
	case "module":
		m.call(block.value.field("source"), block.value.field("version"))
	}
}

// A jsonValue is valid JSON. Its methods return nothing for the wrong type.
type jsonValue []byte

type member struct {
	name  string
	value jsonValue
}

// members lists an object, or the objects of an array, without their comments.
func (v jsonValue) members() (members []member) {
	objects := make([]map[string]json.RawMessage, 1)
	if json.Unmarshal(v, &objects[0]) != nil && json.Unmarshal(v, &objects) != nil {
		return nil
	}
	for _, object := range objects {
		delete(object, "//")
		for _, name := range slices.Sorted(maps.Keys(object)) {
			members = append(members, member{name, jsonValue(object[name])})
		}
	}
	return members
}

func (v jsonValue) text() (text string) {
	_ = json.Unmarshal(v, &text)
	return text
}

func (v jsonValue) field(name string) string {
	for _, member := range v.members() {
		if member.name == name {
			return member.value.text()
		}
	}
	return ""
}
