// Package statefile reads, compares and renumbers Terraform state files.
package statefile

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/procsafe/procsafe/internal/tf/hcl"
)

// ErrNoState means that the text is something else, such as a state behind a wrapper's greeting.
var ErrNoState = errors.New("it is not a state file of format 4")

// A Revision tells a state from its earlier and later ones. Where a backend has none, it is zero.
type Revision struct {
	Lineage string `json:"lineage"`
	Serial  uint64 `json:"serial"`
}

// A State has no resources if it is encrypted.
type State struct {
	Revision
	Version   int
	Encrypted string `json:"encrypted_data"`
	Outputs   map[string]json.RawMessage
	Resources []struct {
		Module, Mode, Type, Name string
		Instances                []instance
	}
}

type instance struct {
	IndexKey   json.RawMessage `json:"index_key"`
	Status     string
	Deposed    string
	Attributes json.RawMessage
	Flat       json.RawMessage `json:"attributes_flat"`
	Sensitive  json.RawMessage `json:"sensitive_attributes"`
}

// Parse accepts one state and nothing beside it.
func Parse(data []byte) (state State, err error) {
	if json.Unmarshal(data, &state) != nil || state.Version != 4 && state.Encrypted == "" {
		return State{}, ErrNoState
	}
	return state, nil
}

// An Object is one instance of a managed resource.
type Object struct {
	Address string
	Deposed bool
	instance
}

// ID returns the attribute "id", or "".
func (o Object) ID() string {
	var attributes struct {
		ID string `json:"id"`
	}
	_ = json.Unmarshal(o.Attributes, &attributes) // the tool shows no ID of another type
	return attributes.ID
}

// ShownID is "" for an ID that may be sensitive.
func (o Object) ShownID() string {
	if bytes.Contains(o.Sensitive, []byte(`"id"`)) {
		return ""
	}
	return o.ID()
}

// Fingerprint tells the object from its replacement, and is too short to give a value away.
func (o Object) Fingerprint() string {
	var identity bytes.Buffer
	if identity.WriteString(o.ID()); identity.Len() == 0 {
		_ = json.Compact(&identity, o.Attributes) // it came from JSON
	}
	return Fingerprint(identity.String())
}

// Fingerprint returns that of an object with the ID.
func Fingerprint(id string) string { return fmt.Sprintf("%.3x", sha256.Sum256([]byte(id))) }

// Objects returns them in the file's order.
func (s State) Objects() (objects []Object) {
	for _, resource := range s.Resources {
		if resource.Mode != "managed" {
			continue
		}
		name := resource.Type + "." + resource.Name
		if resource.Module != "" {
			name = resource.Module + "." + name
		}
		for _, instance := range resource.Instances {
			objects = append(objects, Object{name + index(instance.IndexKey), instance.Deposed != "", instance})
		}
	}
	return objects
}

// Marks returns the objects' fingerprints, which outlast a move. They are sorted, so the first few are a fair sample.
// A state with only outputs has one mark for them all, to which a sensitive one adds only its name.
func (s State) Marks() (marks []string) {
	for _, object := range s.Objects() {
		marks = append(marks, object.Fingerprint())
	}
	if len(marks) == 0 && len(s.Outputs) > 0 {
		return []string{s.outputsFingerprint()}
	}
	slices.Sort(marks)
	return marks
}

func (s State) outputsFingerprint() string {
	values := map[string]json.RawMessage{}
	for name, raw := range s.Outputs {
		var output struct {
			Value     json.RawMessage
			Sensitive bool
		}
		if values[name] = nil; json.Unmarshal(raw, &output) == nil && !output.Sensitive {
			values[name] = output.Value
		}
	}
	text, _ := json.Marshal(values) // it came from JSON
	return Fingerprint(string(text))
}

func index(key json.RawMessage) string {
	var text string
	switch {
	case len(key) == 0:
		return ""
	case json.Unmarshal(key, &text) == nil:
		return "[" + hcl.Quote(text) + "]"
	}
	return "[" + string(key) + "]"
}

// A Difference is an object or an output. With both fields set, the states have it with different values.
type Difference struct {
	Address              string
	InBackend, InUnsaved bool
}

// Compare returns first what writing the unsaved state over the backend's would lose.
func Compare(unsaved, backend State) []Difference {
	ours, theirs := unsaved.digests(), backend.digests()
	var dropped, changed, added []Difference
	for _, address := range slices.Sorted(maps.Keys(theirs)) {
		if own, has := ours[address]; !has {
			dropped = append(dropped, Difference{Address: address, InBackend: true})
		} else if own != theirs[address] {
			changed = append(changed, Difference{Address: address, InBackend: true, InUnsaved: true})
		}
	}
	for _, address := range slices.Sorted(maps.Keys(ours)) {
		if _, has := theirs[address]; !has {
			added = append(added, Difference{Address: address, InUnsaved: true})
		}
	}
	return slices.Concat(dropped, changed, added)
}

func (s State) digests() map[string][sha256.Size]byte {
	digests := map[string][sha256.Size]byte{}
	var text bytes.Buffer
	add := func(address, status string, value json.RawMessage) {
		text.Reset()
		_ = json.Compact(&text, value) // it came from JSON
		text.WriteString(status)
		digests[address] = sha256.Sum256(text.Bytes())
	}
	for _, object := range s.Objects() {
		if object.Deposed {
			object.Address += " (deposed " + object.instance.Deposed + ")"
		}
		if len(object.Attributes) == 0 {
			object.Attributes = object.Flat
		}
		add(object.Address, object.Status, object.Attributes)
	}
	for name, output := range s.Outputs {
		add("output."+name, "", output)
	}
	return digests
}

// Successor returns the state as the one that follows current. The tool then refuses to push it
// if anyone has written since current, and checks that under its own lock.
func Successor(data []byte, current Revision) ([]byte, error) {
	var fields map[string]json.RawMessage
	if json.Unmarshal(data, &fields) != nil || fields == nil {
		return nil, ErrNoState
	}
	fields["serial"] = strconv.AppendUint(nil, current.Serial+1, 10)
	var own string
	_ = json.Unmarshal(fields["lineage"], &own)
	// The tool skips its checks for a blank one.
	fields["lineage"], _ = json.Marshal(cmp.Or(current.Lineage, own, rand.Text())) // a string cannot fail
	return json.Marshal(fields)
}
