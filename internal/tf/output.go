package tf

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
)

// The characters of the box that the tool draws around a diagnostic.
const (
	BoxTop    = "╷"
	Gutter    = "│"
	BoxBottom = "╵"
)

// Flatten returns all of output as one line to match phrases in. A -json
// event is replaced by its message and detail.
func Flatten(output string) string {
	var flat strings.Builder
	for line := range strings.Lines(output) {
		if event, ok := DecodeEvent(line); ok {
			line = event.Message + " " + event.Diagnostic.Detail
		}
		for word := range strings.FieldsSeq(StripColor(line)) {
			if word == BoxTop || word == Gutter || word == BoxBottom {
				continue
			}
			if flat.Len() > 0 {
				flat.WriteByte(' ')
			}
			flat.WriteString(word)
		}
	}
	return flat.String()
}

// StripColor removes a terminal's control sequences from text.
func StripColor(text string) string {
	const introducer = "\x1b["
	before, rest, found := strings.Cut(text, introducer)
	if !found {
		return text
	}
	var plain strings.Builder
	plain.Grow(len(text))
	for found {
		plain.WriteString(before)
		rest = strings.TrimLeft(rest, "0123456789;?")
		if rest != "" && rest[0] >= '@' && rest[0] <= '~' {
			rest = rest[1:]
		}
		before, rest, found = strings.Cut(rest, introducer)
	}
	plain.WriteString(before)
	return plain.String()
}

// An Event is one line of -json output.
type Event struct {
	Type       string     `json:"type"`
	Level      string     `json:"@level"`
	Message    string     `json:"@message"`
	Diagnostic Diagnostic `json:"diagnostic"` // when Type is "diagnostic"
}

// DecodeEvent reads line as an event of -json output.
func DecodeEvent(line string) (Event, bool) {
	line = strings.TrimLeft(line, " \t\ufeff")
	if !strings.HasPrefix(line, "{") {
		return Event{}, false
	}
	var event Event
	if json.Unmarshal([]byte(line), &event) != nil || (event.Message == "" && event.Diagnostic.Summary == "") {
		return Event{}, false
	}
	return event, true
}

// interruptOpenings start the line that the tool prints at its first signal, in
// plain and in -json output. A provisioner's output never starts a line.
var interruptOpenings = [][]byte{
	[]byte("Interrupt received."),
	[]byte(`{"@level":"info","@message":"Interrupt received.`),
	[]byte(`{"@level":"info","@message":"\nInterrupt received.`),
}

// An InterruptListener reads one stream of the tool, and calls Heard each time
// that the tool says that it has had a signal. Its Write never fails.
type InterruptListener struct {
	Heard func()

	opening [64]byte // of the current line
	length  int
}

func (l *InterruptListener) Write(output []byte) (int, error) {
	for part := range bytes.Lines(output) {
		l.length += copy(l.opening[l.length:], part)
		if part[len(part)-1] != '\n' {
			break
		}
		line := l.opening[:l.length]
		if l.length = 0; slices.ContainsFunc(interruptOpenings, func(opening []byte) bool { return bytes.HasPrefix(line, opening) }) {
			l.Heard()
		}
	}
	return len(output), nil
}
