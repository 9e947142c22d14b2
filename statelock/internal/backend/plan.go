package backend

import (
	"archive/zip"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io/fs"
	"os"

	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/internal/tf"
	"github.com/procsafe/procsafe/statelock/internal/statefile"
	"github.com/procsafe/procsafe/statelock/internal/tooltext"
)

// A saved plan is a zip file whose member "tfplan" is a protocol buffer. These
// are the numbers of its fields, which both tools have kept since Terraform 0.12.
const (
	planVariable = 2 // repeated
	planChange   = 3 // repeated
	planBackend  = 13

	variableName, variableValue = 1, 2
	backendType, backendConfig  = 1, 2
	valueMsgpack                = 1

	changeDeposed, changeDetails, changeAddress, changeFrom = 7, 9, 13, 14
	detailsAction, detailsImporting                         = 1, 5

	// maxPlan holds a plan of some 100,000 resources.
	maxPlan = 512 << 20
)

var errUnreadablePlan = errors.New("the saved plan is encrypted or damaged, so its backend is not known")

// planned returns the backend that a saved plan names. The tools lock the selected workspace,
// whichever the plan was made in.
func planned(inv tf.Invocation, path, workspace string) (Backend, error) {
	data, err := readPlan(path, "tfplan")
	if failed := (*fs.PathError)(nil); errors.As(err, &failed) && failed.Path == path && !errors.Is(err, fs.ErrNotExist) {
		return Backend{}, err
	}
	plan := fields(data)
	stored := plan.message(planBackend)
	config, isValid := decodeMsgpack(stored.message(backendConfig).bytes(valueMsgpack))
	b := Backend{
		Type: string(stored.bytes(backendType)), Workspace: workspace,
		Variables: map[string]json.RawMessage{}, inv: inv,
	}
	if b.Type == "" || !isValid || json.Unmarshal(config, &b.config) != nil {
		return Backend{inv: inv, Workspace: workspace, unread: errUnreadablePlan}, nil
	}
	if prior, err := readPlan(path, "tfstate"); err == nil {
		if state, err := statefile.Parse(prior); err == nil {
			b.Planned = &state
		}
	}
	for _, encoded := range plan[planVariable] {
		variable := fields(encoded)
		var typeAndValue []json.RawMessage
		value, _ := decodeMsgpack(variable.message(variableValue).bytes(valueMsgpack))
		if json.Unmarshal(value, &typeAndValue) == nil && len(typeAndValue) == 2 {
			b.Variables[string(variable.bytes(variableName))] = typeAndValue[1]
		}
	}
	return b, nil
}

// plannedActions are by their numbers in a plan. The last is a replacement that forgets the old object.
var plannedActions = map[uint64]tooltext.Action{
	1: tooltext.Create, 3: tooltext.Update, 5: tooltext.Delete, 6: tooltext.Replace, 7: tooltext.Replace, 9: tooltext.Replace,
}

// PlannedChanges returns what a saved plan does, and the addresses that it imports. Where there is no
// plan that can be read, ok is false.
func (b Backend) PlannedChanges() (events []tooltext.Event, imports map[string]bool, ok bool) {
	data, err := readPlan(savedPlan(b.inv), "tfplan")
	imports = map[string]bool{}
	for _, encoded := range fields(data)[planChange] {
		change := fields(encoded)
		address, details := string(change.bytes(changeAddress)), change.message(changeDetails)
		number, _ := binary.Uvarint(details.bytes(detailsAction))
		if action, changes := plannedActions[number]; changes && tooltext.IsAddress(address) && change[changeDeposed] == nil {
			from := string(change.bytes(changeFrom))
			events = append(events, tooltext.Event{Address: address, Action: action, Stage: tooltext.Planned, From: from})
		}
		imports[address] = imports[address] || details[detailsImporting] != nil
	}
	return events, imports, err == nil
}

func readPlan(path, name string) ([]byte, error) {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return nil, cmp.Or(err, disk.ErrNotRegular)
	}
	archive, err := zip.OpenReader(path)
	if err != nil {
		return nil, err
	}
	defer archive.Close()
	member, err := archive.Open(name)
	if err != nil {
		return nil, err
	}
	defer member.Close()
	return disk.ReadAtMost(member, maxPlan)
}

// A message has the strings and inner messages of a protocol buffer, by field number.
type message map[uint64][][]byte

func (m message) bytes(field uint64) []byte {
	if len(m[field]) == 0 {
		return nil
	}
	return m[field][0]
}

func (m message) message(field uint64) message { return fields(m.bytes(field)) }

// fields returns nil for data that is not a protocol buffer.
func fields(data []byte) message {
	const varint, fixed64, delimited, fixed32 = 0, 1, 2, 5
	found := message{}
	for len(data) > 0 {
		tag, tagSize := binary.Uvarint(data)
		if tagSize <= 0 {
			return nil
		}
		data = data[tagSize:]
		number, size := binary.Uvarint(data)
		var length uint64
		switch tag & 7 {
		case varint:
		case delimited:
			length = number
		case fixed32:
			size = 4
		case fixed64:
			size = 8
		default:
			return nil
		}
		if size <= 0 || size > len(data) || length > uint64(len(data)-size) {
			return nil
		}
		data = data[size:]
		if field := tag >> 3; tag&7 == delimited && field <= changeFrom {
			found[field] = append(found[field], data[:length])
		} else if tag&7 == varint && field == detailsAction {
			found[field] = append(found[field], binary.AppendUvarint(nil, number))
		}
		data = data[length:]
	}
	return found
}
