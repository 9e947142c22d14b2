package tf

import (
	"bytes"
	"slices"
)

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
