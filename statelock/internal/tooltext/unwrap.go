package tooltext

import (
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/procsafe/procsafe/internal/tf"
)

// events yields the tool's -json events in a line, which a logger may have
// prefixed or joined, each with the text before it. A logger's own JSON is not
// an event.
func events(line string) iter.Seq2[string, tf.Event] {
	const opening = `{"@level"`
	return func(yield func(string, tf.Event) bool) {
		start := strings.Index(line, opening)
		if start < 0 {
			start = strings.IndexByte(line, '{')
		}
		if start < 0 || !strings.Contains(line, `"type"`) {
			return
		}
		for prefix, rest := line[:start], line[start:]; rest != ""; prefix = "" {
			end := len(rest)
			if next := strings.Index(rest[1:], opening); next >= 0 {
				end = next + 1
			}
			event, ok := tf.DecodeEvent(rest[:strings.LastIndexByte(rest[:end], '}')+1])
			if ok && event.Type != "" && !yield(prefix, event) {
				return
			}
			rest = rest[end:]
		}
	}
}

// unwrap undoes one layer of a logger's quoting or escaping and passes on the
// lines that result. It reports false, and passes nothing, for a plain line.
func unwrap(line string, inMessage bool, each func(string)) bool {
	unescaped := func(text string) {
		for inner := range strings.Lines(unescape(text)) {
			each(inner)
		}
	}
	done := 0
	for start, end := range quotedStrings(line) {
		if holdsOutput(line[start:end], inMessage) {
			each(line[done : start-1])
			unescaped(line[start:end])
			done = min(end+1, len(line))
		}
	}
	switch {
	case done > 0:
		each(line[done:])
	// One \n alone is more likely a Windows name, such as CORP\nina.
	case strings.Count(line, `\n`) > 1 && (lockFailures.in(line) || strings.Contains(line, blockTitle) || !inMessage),
		strings.Contains(line, `\u001b[`), strings.Contains(line, `\x1b[`):
		unescaped(line)
	default:
		return false
	}
	return true
}

func holdsOutput(quoted string, inMessage bool) bool {
	if lockFailures.in(quoted) || trailers.in(quoted) || strings.Contains(quoted, "Error: ") {
		return true
	}
	hasLabel := func(label string) bool { return strings.Contains(quoted, strings.TrimSpace(label)) }
	return inMessage && (hasLabel("ID=") || slices.ContainsFunc(labels[:], hasLabel))
}

// quotedStrings yields the bounds of the text inside each pair of double
// quotes. The last may be unclosed.
func quotedStrings(line string) iter.Seq2[int, int] {
	return func(yield func(start, end int) bool) {
		start := -1
		for i := 0; i < len(line); i++ {
			switch {
			case line[i] == '\\':
				i++
			case line[i] != '"':
			case start < 0:
				start = i + 1
			case !yield(start, i):
				return
			default:
				start = -1
			}
		}
		if start >= 0 {
			yield(start, len(line))
		}
	}
}

// unescape reads the escapes of JSON and Go, and leaves any other backslash.
func unescape(text string) string {
	var plain strings.Builder
	plain.Grow(len(text))
	for {
		at := strings.IndexByte(text, '\\')
		if at < 0 {
			plain.WriteString(text)
			return plain.String()
		}
		plain.WriteString(text[:at])
		value, multibyte, rest, err := strconv.UnquoteChar(text[at:], '"')
		switch {
		case strings.HasPrefix(text[at:], `\/`):
			value, rest = '/', text[at+2:]
		case err != nil:
			value, rest = '\\', text[at+1:]
		}
		if multibyte {
			plain.WriteRune(value)
		} else {
			plain.WriteByte(byte(value))
		}
		text = rest
	}
}
