// Package transcript edits what the attempts of one init print on stdout, so
// that it is true of the result. A program that reads -json output takes any
// error record for a failure, and so is shown one attempt.
package transcript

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

// A Transcript is the stdout of one call. The zero value is ready, and one
// goroutine at a time may use it.
type Transcript struct {
	shown  map[string]int // how often the reader has had each record
	ending []byte         // of the attempt that counts so far
	to     io.Writer      // where that is due
	owned  *os.File       // to, if it is ours to close
}

// An Attempt edits the stdout of one run of the tool. Progress passes at once,
// unless an earlier attempt has shown it. In JSON, all from the first error or
// the word of success is the ending, which waits until the attempt is known to count.
type Attempt struct {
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

// Begin starts an attempt. completed names the providers whose hashes the cache
// is going to complete in the lock file. It returns nil if there is nothing to edit.
func (t *Transcript) Begin(json bool, completed []string) *Attempt {
	if !json && len(completed) == 0 {
		return nil
	}
	return &Attempt{json: json, warning: warning{completed: completed}, earlier: maps.Clone(t.shown), seen: map[string]int{}}
}

// End ends an attempt, whose ending replaces that of earlier ones if it counts.
func (t *Transcript) End(a *Attempt, counts bool) {
	if a == nil {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if t.shown == nil {
		t.shown = map[string]int{}
	}
	for record, times := range a.seen {
		t.shown[record] = max(t.shown[record], times)
	}
	if counts {
		t.ending = append(a.ending, a.version+a.warning.held+string(a.partial)...)
	}
}

// SendTo names the writer that [Transcript.Finish] uses. A file may be closed
// afterwards. Nil lets go of the last one, so that the reader of a pipe sees its end.
func (t *Transcript) SendTo(to io.Writer) {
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

// Finish writes the ending that counts.
func (t *Transcript) Finish(ctx context.Context) (err error) {
	defer t.SendTo(nil)
	if len(t.ending) == 0 || t.to == nil {
		return nil
	}
	written := make(chan error, 1)
	go func(to io.Writer, ending []byte) {
		_, err := to.Write(ending)
		written <- err
	}(t.to, t.ending)
	select {
	case err = <-written:
	case <-ctx.Done():
		select {
		case err = <-written:
		case <-time.After(lastWords):
			err = ctx.Err()
		}
	}
	return err
}

// To returns the writer for the tool, which passes its output on to to.
func (a *Attempt) To(to io.Writer) io.Writer {
	a.to = to
	return a
}

func (a *Attempt) Write(p []byte) (int, error) {
	if passing := a.edit(p); len(passing) > 0 {
		if _, err := a.to.Write(passing); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}

func (a *Attempt) edit(p []byte) (passing []byte) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for piece := range bytes.Lines(p) {
		a.partial = append(a.partial, piece...)
		if piece[len(piece)-1] == '\n' || len(a.partial) > maxHeld || a.warning.held == "" && isPrompt(a.partial) {
			a.readLine(string(a.partial))
			a.partial = a.partial[:0]
		}
	}
	if len(a.ending) > maxHeld {
		a.passing, a.ending = append(a.passing, a.ending...), nil
	}
	passing, a.passing = a.passing, nil
	return passing
}

// isPrompt reports a line that must be seen before it ends.
func isPrompt(line []byte) bool {
	const longestTail = 64
	return line[0] != '{' && strings.HasSuffix(tf.StripColor(string(line[max(len(line)-longestTail, 0):])), "Enter a value: ")
}

func (a *Attempt) readLine(line string) {
	if !a.json {
		a.passing = append(a.passing, a.warning.editText(line)...)
		return
	}
	event, isEvent := tf.DecodeEvent(line)
	record := line
	if isEvent {
		record = event.Type + event.Message + event.Diagnostic.Detail
	} else if strings.HasPrefix(line, "{") {
		record = "" // OpenTofu's empty message
	}
	if event.Type == "version" && a.seen[record] > 0 {
		a.version = line
		return
	}
	if line = a.warning.editRecord(event, line); line == "" {
		a.warning.dropped = true
		return
	}
	if a.warning.dropped && event.Type != "diagnostic" {
		a.version = ""
	}
	line, a.version, a.warning.dropped = a.version+line, "", false
	if len(a.ending) > 0 || event.Level == "error" || strings.Contains(event.Message, " has been successfully initialized") {
		a.ending = append(a.ending, line...)
	} else if a.seen[record]++; a.seen[record] > a.earlier[record] {
		a.passing = append(a.passing, line...)
	}
}
