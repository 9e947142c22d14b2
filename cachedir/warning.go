package cachedir

import (
	"slices"
	"strings"

	"github.com/procsafe/procsafe/internal/tf"
)

const (
	warningTitle    = "Incomplete lock file information for providers"
	warningLastLine = " is the platform to generate)"
	maxWarning      = 64 << 10
)

// A warning is the tool's complaint that it has recorded only this platform's
// hash for some providers. It makes that for every cached provider that it picks
// a version for, and cannot know that the cache adds the others before init returns.
// So those providers are taken off its list, and with the last one it goes.
type warning struct {
	completed []string
	held      string // lines that are, or may be, the start of it
	dropped   bool   // it was the last record
}

// editText takes one line of output for people, and returns what can be shown.
func (w *warning) editText(line string) string {
	isFirst, flat := w.held == "", tf.Flatten(line)
	w.held += line
	opensBox := strings.Contains(line, tf.BoxTop)
	isOurs := strings.HasPrefix(tf.Flatten(w.held), "Warning: "+warningTitle)
	ended := strings.Contains(line, tf.BoxBottom) ||
		!strings.Contains(w.held, tf.BoxTop) && strings.HasSuffix(flat, warningLastLine)
	if isFirst && opensBox || isOurs && !ended && len(w.held) < maxWarning {
		return ""
	}
	text := w.held
	if w.held = ""; isOurs && ended {
		return w.without(text, "\n")
	}
	return text
}

// editRecord returns a line of -json output as it can be shown.
func (w *warning) editRecord(event tf.Event, line string) string {
	if event.Diagnostic.Summary != warningTitle {
		return line
	}
	return w.without(line, `\n`)
}

func (w *warning) without(text, newline string) string {
	isEmpty := true
	lines := slices.DeleteFunc(strings.SplitAfter(text, newline), func(line string) bool {
		provider, isListed := strings.CutPrefix(tf.Flatten(strings.TrimSuffix(line, newline)), "- ")
		isCompleted := isListed && slices.Contains(w.completed, provider)
		isEmpty = isEmpty && isCompleted == isListed
		return isCompleted
	})
	if isEmpty {
		return ""
	}
	return strings.Join(lines, "")
}
