package tooltext

import (
	"cmp"
	"encoding/json"
	"regexp"
	"strings"

	"github.com/procsafe/procsafe/internal/tf"
	"github.com/procsafe/procsafe/statelock/internal/statefile"
)

// The tools save their state at most every 20 seconds, so after a kill an apply's output is the only
// trace of what it has created.

// An Action is done to a resource.
type Action string

// Replace is only ever planned. It is carried out as a Create and a Delete, in either order.
const (
	Create  Action = "create"
	Update  Action = "update"
	Delete  Action = "delete"
	Replace Action = "replace"
)

// A Stage is how far an action has come.
type Stage string

// The stages, in their order.
const (
	Planned  Stage = "planned"
	Started  Stage = "started"
	Finished Stage = "finished"
)

// An Event is one line of an apply's record.
type Event struct {
	Address string `json:"address"`
	Action  Action `json:"action"`
	Stage   Stage  `json:"stage"`
	ID      string `json:"id,omitempty"`

	// From is where the state has a planned resource, if it has been moved. Was is the fingerprint of that object.
	From string `json:"from,omitempty"`
	Was  string `json:"was,omitempty"`
}

const (
	name     = `[\pL_][\pL\pN\pM\p{Pc}-]*`
	key      = `(?:\[(?:\d+|"(?:[^"\\]|\\.)*")\])?`
	resource = `(?:module\.` + name + key + `\.)*` + name + `\.` + name + key
)

// All are anchored. The tool starts each line of a provisioner with the provisioner's name, and indents
// the values in a plan more deeply than its headings, so neither can pass for an event.
var (
	addressAtStart = regexp.MustCompile(`^` + resource)
	progress       = regexp.MustCompile(`^(?: \(deposed object \w+\))?: (\w+(?:\.\.\.| complete))(?: after \S+)?(?: \[(\w+)=(.*))?$`)

	steps = map[string]Event{
		"Creating...":            {Action: Create, Stage: Started},
		"Creation complete":      {Action: Create, Stage: Finished},
		"Modifying...":           {Action: Update, Stage: Started},
		"Modifications complete": {Action: Update, Stage: Finished},
		"Destroying...":          {Action: Delete, Stage: Started},
		"Destruction complete":   {Action: Delete, Stage: Finished},
	}
	headings = map[string]Action{" be created": Create, " be updated": Update, " be destroyed": Delete, " be replaced": Replace}
	stages   = map[string]Stage{"planned_change": Planned, "apply_start": Started, "apply_complete": Finished}

	// After these come outputs, which can be any text.
	lastLines = []string{"Apply complete!", "Destroy complete!", "Outputs:"}
)

// IsAddress reports whether text is that of a managed resource's instance, and so safe to write as HCL.
func IsAddress(text string) bool { return text != "" && addressAtStart.FindString(text) == text }

// An ApplyScanner reads one stream of an apply's output.
type ApplyScanner struct {
	isJSON bool // without -json, a line of JSON is someone's text

	// asks means that the tool has yet to ask for approval. Before that it prints warnings, which can be any text.
	asks bool

	afterBlank, over bool
	heading          Event // the last
}

// NewApplyScanner returns one for either stream of the command.
func NewApplyScanner(inv tf.Invocation) ApplyScanner {
	return ApplyScanner{isJSON: inv.Bool("json", false), asks: !inv.Bool("auto-approve", false) && len(inv.Operands()) == 0}
}

// Line returns the event that a line shows, if any.
func (s *ApplyScanner) Line(line string) (event Event, found bool) {
	if s.isJSON {
		return readJSON(line)
	}
	line = tf.StripColor(line)
	// Errors come last too, and quote what a provisioner has printed.
	s.over = s.over || s.afterBlank && strings.HasPrefix(line, "Error: ")
	for _, last := range lastLines {
		s.over = s.over || strings.HasPrefix(line, last)
	}
	if s.asks && strings.Contains(line, "Only 'yes' will be accepted") {
		s.asks, s.over = false, false
	}
	s.afterBlank = line == ""
	line, isHeading := strings.CutPrefix(line, "  # ")
	if s.over || line == "" || line[0] == ' ' {
		return Event{}, false
	}
	if from, isMoved := strings.CutPrefix(line, "(moved from "); isHeading && isMoved && s.heading.Address != "" {
		s.heading.From = addressAtStart.FindString(from)
		return s.heading, true
	}
	address := addressAtStart.FindString(line)
	rest := line[len(address):]
	switch {
	case address == "":
	case isHeading:
		s.heading = Event{}
		for words, action := range headings {
			if strings.Contains(rest, words) && strings.HasPrefix(rest, " ") && !strings.HasPrefix(rest, " (deposed") {
				s.heading = Event{Address: address, Action: action, Stage: Planned}
				return s.heading, true
			}
		}
	case !s.asks:
		return readProgress(address, rest)
	}
	return Event{}, false
}

func readProgress(address, rest string) (event Event, found bool) {
	match := progress.FindStringSubmatch(rest)
	if match == nil {
		return Event{}, false
	}
	event, found = steps[match[1]]
	// Where there is no id, the tool may show a name. An ID of several lines lacks its bracket.
	if id, isWhole := strings.CutSuffix(match[3], "]"); isWhole && match[2] == "id" {
		event.ID = id
	}
	event.Address = address
	return event, found
}

func readJSON(line string) (event Event, found bool) {
	type subject struct {
		Resource struct{ Addr string }
		Previous struct{ Addr string } `json:"previous_resource"`
		Action   Action
		IDKey    string `json:"id_key"`
		IDValue  string `json:"id_value"`
	}
	var message struct {
		Type         string
		Hook, Change *subject
	}
	if json.Unmarshal([]byte(line), &message) != nil {
		return Event{}, false
	}
	about := cmp.Or(message.Hook, message.Change)
	stage, matters := stages[message.Type]
	if !matters || about == nil || !IsAddress(about.Resource.Addr) {
		return Event{}, false
	}
	event = Event{Address: about.Resource.Addr, Action: about.Action, Stage: stage, From: about.Previous.Addr}
	if about.IDKey == "id" {
		event.ID = about.IDValue
	}
	return event, event.Action == Create || event.Action == Update || event.Action == Delete || event.Action == Replace
}

// Marks returns those of the objects that were created, as [statefile.State.Marks] would.
func Marks(events []Event) (marks []string) {
	for _, event := range events {
		if event.Action == Create && event.Stage == Finished && event.ID != "" {
			marks = append(marks, statefile.Fingerprint(event.ID))
		}
	}
	return marks
}
