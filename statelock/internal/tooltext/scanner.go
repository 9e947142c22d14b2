package tooltext

import (
	"strings"

	"github.com/procsafe/procsafe/internal/tf"
)

const (
	// maxMessage is how much of a lock error is kept. Real ones are under 2 KiB.
	maxMessage = 64 << 10
	// maxWrappings is how many layers of quoting by loggers are undone.
	maxWrappings = 6
)

// Findings are what a run's output showed.
type Findings struct {
	LockFailed bool   // the run itself could not acquire the lock
	Lock       Info   // what it said of the holder
	Backend    string // "local" or "pg", if the lock error is theirs
	Held       bool   // someone had the lock, where the backend might just have failed
	Freed      bool   // and let go before the tool could read who

	OtherError    bool // it reported some other error
	Applied       bool // it began to change resources
	ReleaseFailed bool
	SaveFailed    bool // it could not save the state to the backend
	LockInDoubt   bool // it failed in a way that can leave a lock behind
	Abrupt        bool // it may have changed things that it did not save
	AskedToCopy   bool // an init asked whether to copy the state to the new backend
}

// Scan reads a whole output.
func Scan(output string) Findings {
	var s Scanner
	for line := range strings.Lines(output) {
		s.Line(line)
	}
	return s.Findings()
}

// Merge combines the findings of a run's two streams.
func Merge(stdout, stderr Findings) Findings {
	all := stderr
	// With -json the errors are on stdout, and stderr has none.
	if !stderr.LockFailed && !stderr.OtherError {
		all.LockFailed, all.Lock, all.Backend = stdout.LockFailed, stdout.Lock, stdout.Backend
		all.Held, all.Freed = stdout.Held, stdout.Freed
	}
	all.OtherError = all.OtherError || stdout.OtherError
	all.Applied = all.Applied || stdout.Applied
	all.ReleaseFailed = all.ReleaseFailed || stdout.ReleaseFailed
	all.SaveFailed = all.SaveFailed || stdout.SaveFailed
	all.LockInDoubt = all.LockInDoubt || stdout.LockInDoubt
	all.Abrupt = all.Abrupt || stdout.Abrupt
	all.AskedToCopy = all.AskedToCopy || stdout.AskedToCopy
	return all
}

// A Scanner reads one stream of output. The zero value is ready.
type Scanner struct {
	found      Findings
	message    strings.Builder // the lock error, from its title on
	collecting bool
	complete   bool // message has a Lock Info block and has ended
	quotes     quoteTracker
}

// Line reads the next line, with or without its end.
func (s *Scanner) Line(line string) { s.read(line, 0) }

// Findings returns what the lines so far have shown.
func (s *Scanner) Findings() Findings {
	found := s.found
	if found.LockFailed {
		found.Lock, found.Backend = readMessage(s.message.String())
		flat := collapse(s.message.String())
		found.Held = strings.Contains(flat, blockTitle) || found.Lock.ID != "" || refusedWrites.in(flat) || heldLocks.in(flat)
		found.Freed = found.Lock.ID == "" && refusedWrites.in(flat) && missingLocks.in(flat)
	}
	return found
}

func (s *Scanner) read(line string, depth int) {
	line = strings.TrimRight(line, "\r\n")
	if !s.collecting && !s.quotes.heredoc && !mayMatter(line) {
		return
	}
	line = tf.StripColor(line)
	switch {
	case s.quotes.isValue(line):
	case provisioners.in(lockFailures.before(line)):
		s.found.Applied = true
	case s.readEvents(line, depth):
	case depth < maxWrappings && unwrap(line, s.collecting, func(inner string) { s.read(inner, depth+1) }):
	default:
		s.readBoxed(line)
	}
}

// readEvents reads the -json events in a line, and reports whether it had any.
func (s *Scanner) readEvents(line string, depth int) bool {
	found := false
	for prefix, event := range events(line) {
		found = true
		s.readBoxed(prefix)
		if event.Level != "error" {
			s.noteSigns(event.Message)
			continue
		}
		title := event.Message
		if event.Diagnostic.Summary != "" {
			title = "Error: " + event.Diagnostic.Summary
		}
		// An event, unlike plain text, says where its detail ends.
		outside := s.quotes
		s.quotes.quoting = outside.quoting || !isAboutState(title)
		for inner := range strings.Lines(title + "\n" + event.Diagnostic.Detail) {
			if depth < maxWrappings {
				s.read(inner, depth+1)
			}
		}
		s.quotes = outside
		s.endMessage()
	}
	return found
}

// readBoxed takes the gutter for the start of a line, which also restores the
// lines of a box that was flattened.
func (s *Scanner) readBoxed(line string) {
	boxed := false
	for text := range strings.SplitSeq(line, tf.Gutter) {
		margin := !boxed && len(text) < len(line)
		if boxed {
			text = strings.TrimPrefix(text, " ")
		}
		text, _, closes := strings.Cut(text, tf.BoxBottom)
		s.readText(text, boxed, margin)
		if closes {
			s.endMessage()
			if !boxed {
				s.quotes.closeBox()
			}
		}
		boxed = true
	}
}

// readText reads plain text. A margin is what a logger put before a gutter.
func (s *Scanner) readText(text string, boxed, margin bool) {
	at := lockFailures.index(text)
	before := lockFailures.before(text)
	if s.quotes.follow(before, at >= 0, boxed) {
		s.found.OtherError = true
	}
	s.noteSigns(text)
	s.found.SaveFailed = s.found.SaveFailed || (!s.quotes.quoting && saveFailures.in(text))
	if releaseFailures.in(before) {
		s.found.ReleaseFailed = true
		s.endMessage()
		return
	}
	switch {
	case at >= 0 && (!s.collecting || !s.found.LockFailed) && !s.complete && !s.quotes.quoting:
		s.found.LockFailed, s.collecting = true, true
		s.message.Reset()
		s.collect(text[at:])
	case s.collecting && !margin:
		s.found.LockFailed = s.found.LockFailed || !s.quotes.quoting && strings.Contains(text, blockTitle)
		s.collect(text)
	case !s.collecting && !s.found.LockFailed && !s.quotes.quoting && backendErrors.in(text):
		// It is a lock error if a Lock Info follows, as in a first init on gcs.
		s.collecting, s.found.LockFailed = true, strings.Contains(text, blockTitle)
		s.message.Reset()
		s.collect(text)
	}
}

// noteSigns counts even quoted text, since each sign only makes a caller more
// careful.
func (s *Scanner) noteSigns(text string) {
	s.found.Applied = s.found.Applied || applySigns.in(text)
	s.found.LockInDoubt = s.found.LockInDoubt || lockDoubts.in(text)
	s.found.Abrupt = s.found.Abrupt || abruptEnds.in(text)
	s.found.AskedToCopy = s.found.AskedToCopy || copyOffers.in(text)
}

func (s *Scanner) collect(text string) {
	room := maxMessage - s.message.Len()
	kept := trailers.before(text[:min(len(text), room)])
	s.message.WriteString(kept)
	s.message.WriteByte('\n')
	if len(kept) < len(text) || s.message.Len() >= maxMessage {
		s.endMessage()
	}
}

// endMessage lets a later lock error replace one that named no holder.
func (s *Scanner) endMessage() {
	if s.collecting {
		s.collecting, s.complete = false, s.found.LockFailed && strings.Contains(s.message.String(), blockTitle)
	}
}
