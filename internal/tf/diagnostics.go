package tf

import (
	"strings"
)

const (
	// The causes that the tool prints are a few hundred bytes long.
	maxDetail = 16 << 10
	maxErrors = 64
)

// A Diagnostic is one error that the tool reported.
type Diagnostic struct {
	Summary string `json:"summary"` // the title, without "Error: "
	Detail  string `json:"detail"`  // the lines below it, without colour or gutter
}

// Text returns the summary and the detail as one line to match phrases in.
func (d Diagnostic) Text() string { return Flatten(d.Summary + "\n" + d.Detail) }

// Errors returns the errors in output, as a [Collector] finds them.
func Errors(output string) []Diagnostic {
	var collector Collector
	for line := range strings.Lines(output) {
		collector.ReadLine(line)
	}
	return collector.Errors()
}

// A Collector finds the errors in one stream of output, in bounded memory.
// Warnings and progress are dropped. Without colour nothing marks the end of
// an error, so it runs to the next error or warning.
//
// The zero value is ready. It is not safe for concurrent use: give stdout and
// stderr one each.
type Collector struct {
	errors  []Diagnostic
	summary string // of the error being read, if any
	detail  strings.Builder
	inBox   bool
	titled  bool // the open box has had its title
}

// Errors ends the stream and returns its first 64 errors, each with up to
// 16 KiB of detail.
func (c *Collector) Errors() []Diagnostic {
	c.endError()
	return c.errors
}

// ReadLine reads one more line, with or without its end.
func (c *Collector) ReadLine(line string) {
	if event, ok := DecodeEvent(line); ok {
		c.readEvent(event)
		return
	}
	line = strings.TrimRight(StripColor(line), "\r\n")
	if line == BoxTop || line == BoxBottom {
		c.endError()
		c.inBox, c.titled = line == BoxTop, false
		return
	}
	if text, ok := strings.CutPrefix(line, Gutter); ok {
		line = strings.TrimPrefix(text, " ")
	} else {
		c.inBox = false
	}
	summary, isError := strings.CutPrefix(line, "Error: ")
	isTitle := isError || strings.HasPrefix(line, "Warning: ")
	// A second title in a box is quoted from some other program.
	if !isTitle || (c.inBox && c.titled) {
		c.addDetail(line)
		return
	}
	c.endError()
	c.titled = true
	if isError {
		c.summary = summary
	}
}

func (c *Collector) readEvent(event Event) {
	c.endError()
	if event.Level != "error" {
		return
	}
	if c.summary = event.Diagnostic.Summary; c.summary == "" {
		c.summary = strings.TrimPrefix(event.Message, "Error: ")
	}
	c.addDetail(event.Diagnostic.Detail)
	c.endError()
}

func (c *Collector) addDetail(line string) {
	if room := maxDetail - c.detail.Len(); c.summary != "" && room > 0 {
		c.detail.WriteString(line[:min(len(line), room-1)])
		c.detail.WriteByte('\n')
	}
}

func (c *Collector) endError() {
	if c.summary != "" && len(c.errors) < maxErrors {
		c.errors = append(c.errors, Diagnostic{
			Summary: strings.Clone(c.summary[:min(len(c.summary), maxDetail)]),
			Detail:  strings.TrimSpace(c.detail.String()),
		})
	}
	c.summary = ""
	c.detail.Reset()
}
