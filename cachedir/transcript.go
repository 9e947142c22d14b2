package cachedir

import (
	"bytes"
	"context"
	"io"
	"maps"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/procsafe/procsafe/internal/cmdutil"
	"github.com/procsafe/procsafe/internal/tf"
)

const (
	// maxHeld bounds the memory. Beyond it, output is passed on as it is.
	maxHeld = 4 << 20
	// lastWords is how long a cancelled init waits for a reader that takes nothing.
	lastWords = time.Second
)

// A transcript edits what the attempts of one init print on stdout, so that it is true of the result.
// A program that reads -json output takes any error record for a failure, and so is shown one attempt.
// The zero value is ready, and one goroutine at a time may use it.
type transcript struct {
	shown  map[string]int // how often the reader has had each record
	ending []byte         // of the attempt that counts so far
	to     io.Writer      // where that is due
	owned  *os.File       // to, if it is ours to close
}

// An editor edits the stdout of one run of the tool. Progress passes at once,
// unless an earlier attempt has shown it. In JSON, all from the first error or
// the word of success is the ending, which waits until the attempt is known to count.
type editor struct {
	mu      sync.Mutex // never held while writing, which can block
	to      io.Writer
	json    bool
	warning warning
	earlier map[string]int
	seen    map[string]int
	partial []byte // a line that has not ended
	ending  []byte
	passing []byte
	version string // OpenTofu repeats this record before its diagnostics
}

// begin starts an attempt. completed names the providers whose hashes the cache
// is going to complete in the lock file. It returns nil if there is nothing to edit.
func (t *transcript) begin(json bool, completed []string) *editor {
	if !json && len(completed) == 0 {
		return nil
	}
	return &editor{json: json, warning: warning{completed: completed}, earlier: maps.Clone(t.shown), seen: map[string]int{}}
}

// end ends an attempt, whose ending replaces that of earlier ones if it counts.
func (t *transcript) end(e *editor, counts bool) {
	if e == nil {
		return
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if t.shown == nil {
		t.shown = map[string]int{}
	}
	for record, times := range e.seen {
		t.shown[record] = max(t.shown[record], times)
	}
	if counts {
		t.ending = append(e.ending, e.version+e.warning.held+string(e.partial)...)
	}
}

// sendTo names the writer that [transcript.finish] uses. A file may be closed
// afterwards. Nil lets go of the last one, so that the reader of a pipe sees its end.
func (t *transcript) sendTo(to io.Writer) {
	if t.owned != nil {
		_ = t.owned.Close() // nothing was written through it that could be lost
	}
	t.to, t.owned = to, nil
	if file, ok := to.(*os.File); ok {
		if duplicate, err := cmdutil.Duplicate(file); err == nil {
			t.to, t.owned = duplicate, duplicate
		}
	}
}

// finish writes the ending that counts.
func (t *transcript) finish(ctx context.Context) error {
	defer t.sendTo(nil)
	if len(t.ending) == 0 || t.to == nil {
		return nil
	}
	var err error
	to, ending, written := t.to, t.ending, make(chan struct{})
	go func() {
		defer close(written)
		_, err = to.Write(ending)
	}()
	select {
	case <-written:
	case <-ctx.Done():
	}
	if !cmdutil.ClosedWithin(written, lastWords) {
		return ctx.Err()
	}
	return err
}

// passTo returns the writer for the tool, which passes its output on to to.
func (e *editor) passTo(to io.Writer) io.Writer {
	e.to = to
	return e
}

func (e *editor) Write(p []byte) (int, error) {
	if passing := e.edit(p); len(passing) > 0 {
		if _, err := e.to.Write(passing); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}

func (e *editor) edit(p []byte) (passing []byte) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for piece := range bytes.Lines(p) {
		e.partial = append(e.partial, piece...)
		if piece[len(piece)-1] == '\n' || len(e.partial) > maxHeld || e.warning.held == "" && isPrompt(e.partial) {
			e.readLine(string(e.partial))
			e.partial = e.partial[:0]
		}
	}
	if len(e.ending) > maxHeld {
		e.passing, e.ending = append(e.passing, e.ending...), nil
	}
	passing, e.passing = e.passing, nil
	return passing
}

// isPrompt reports a line that must be seen before it ends.
func isPrompt(line []byte) bool {
	const longestTail = 64
	return line[0] != '{' && strings.HasSuffix(tf.StripColor(string(line[max(len(line)-longestTail, 0):])), "Enter a value: ")
}

func (e *editor) readLine(line string) {
	if !e.json {
		e.passing = append(e.passing, e.warning.editText(line)...)
		return
	}
	event, isEvent := tf.DecodeEvent(line)
	record := line
	if isEvent {
		record = event.Type + event.Message + event.Diagnostic.Detail
	} else if strings.HasPrefix(line, "{") {
		record = "" // OpenTofu's empty message
	}
	if event.Type == "version" && e.seen[record] > 0 {
		e.version = line
		return
	}
	if line = e.warning.editRecord(event, line); line == "" {
		e.warning.dropped = true
		return
	}
	if e.warning.dropped && event.Type != "diagnostic" {
		e.version = ""
	}
	line, e.version, e.warning.dropped = e.version+line, "", false
	if len(e.ending) > 0 || event.Level == "error" || strings.Contains(event.Message, " has been successfully initialized") {
		e.ending = append(e.ending, line...)
	} else if e.seen[record]++; e.seen[record] > e.earlier[record] {
		e.passing = append(e.passing, line...)
	}
}
