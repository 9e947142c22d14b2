package tooltext

import (
	"strings"
	"time"
)

// Info has the fields of a Lock Info block, named as the journal stores them.
type Info struct {
	ID        string    `json:"id"`
	Path      string    `json:"path,omitempty"`
	Operation string    `json:"operation,omitempty"`
	Who       string    `json:"who,omitempty"`
	Version   string    `json:"tool_version,omitempty"`
	Info      string    `json:"-"` // free text, which can hold a secret
	Created   time.Time `json:"created,omitzero"`
}

// readMessage takes apart a lock error. Its lines may be joined, or each may
// still have a logger's prefix.
func readMessage(message string) (lock Info, backend string) {
	head, block, found := strings.Cut(message, blockTitle)
	prefix := ""
	if rest, _, _ := strings.Cut(block, "\n"); found && strings.TrimSpace(rest) == "" {
		if start := strings.LastIndexByte(head, '\n'); start >= 0 {
			head, prefix = head[:start], head[start+1:]
		}
	}
	lock = readBlock(block, prefix)
	flat := collapse(head)
	for name, signs := range backendSigns {
		if signs.in(flat) {
			backend = name
		}
	}
	// Up to 1.14 the http backend prints the caller's own block, and only the
	// message names the holder.
	if _, cause, isHTTP := strings.Cut(head, httpLocked); isHTTP {
		if holder := httpHolder(cause, prefix); holder != collapse(lock.ID) {
			lock = Info{ID: holder}
		}
	}
	return lock, backend
}

func httpHolder(cause, prefix string) string {
	cause = strings.TrimPrefix(cause, ":")
	if at := indexWord(cause, "ID="); at >= 0 {
		return collapse(paragraph(cause[at+len("ID="):], prefix))
	}
	return ""
}

func readBlock(block, prefix string) Info {
	var values [len(labels)]string
	previous := -1
	for field, label := range labels {
		at := indexWord(block, label)
		if at < 0 {
			at = indexWord(block, strings.TrimSpace(label))
		}
		if at < 0 {
			continue
		}
		if previous >= 0 {
			values[previous] = firstLine(block[:at])
		}
		previous, block = field, block[at+len(strings.TrimSpace(label)):]
	}
	if previous == len(labels)-1 {
		values[previous] = paragraph(block, prefix)
	} else if previous >= 0 {
		values[previous] = firstLine(block)
	}
	return Info{
		ID: values[0], Path: values[1], Operation: values[2], Who: values[3], Version: values[4],
		Created: readTime(values[5]), Info: values[6],
	}
}

// indexWord finds word where it is not the end of another, as ID: is of RequestID:.
func indexWord(text, word string) int {
	for from := 0; ; {
		at := strings.Index(text[from:], word)
		if at < 0 {
			return -1
		}
		if at += from; at == 0 || strings.IndexByte(" \t\n]", text[at-1]) >= 0 {
			return at
		}
		from = at + len(word)
	}
}

// paragraph returns text up to its first empty line, with a logger's prefix
// taken off each line after the first.
func paragraph(text, prefix string) string {
	first, rest, _ := strings.Cut(text, "\n")
	lines := []string{first}
	for line := range strings.Lines(rest) {
		line = strings.TrimSpace(dropPrefix(line, prefix))
		if line == "" || isLoggerField(line) {
			break
		}
		lines = append(lines, line)
	}
	return strings.TrimSpace(strings.Join(lines, "\n"))
}

// dropPrefix goes by the number of words if the prefix varies, as a time does.
func dropPrefix(line, prefix string) string {
	if rest, ok := strings.CutPrefix(line, prefix); ok {
		return rest
	}
	for range strings.FieldsSeq(prefix) {
		_, line, _ = strings.Cut(strings.TrimLeft(line, " \t"), " ")
	}
	return line
}

// isLoggerField spots what is left of a structured log line around its message.
func isLoggerField(line string) bool {
	return line[0] == ',' || line[0] == '}' || strings.Contains(line, `":`) || strings.Contains(line, "=")
}

func firstLine(text string) string {
	line, _, _ := strings.Cut(text, "\n")
	return strings.TrimSpace(line)
}

func collapse(text string) string { return strings.Join(strings.Fields(text), " ") }

// readTime ignores the zone's name, which can be a second offset.
func readTime(text string) time.Time {
	words := strings.Fields(text)
	if len(words) == 0 {
		return time.Time{}
	}
	created, err := time.Parse("2006-01-02 15:04:05 -0700", strings.Join(words[:min(len(words), 3)], " "))
	if err != nil {
		created, _ = time.Parse(time.RFC3339, words[0]) // zero if it is neither
	}
	return created.UTC()
}
