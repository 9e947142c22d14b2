package main

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"
)

// longWait is when a silent command begins to look stuck.
const longWait = 2 * time.Second

// notices is the log handler of the command. It shows what a person would
// otherwise wonder about: warnings, retries, and a wait once it is long.
type notices struct {
	*pendingWait
	attrs []slog.Attr
	// isAlone means that no tool writes to this screen. Whatever was logged last then explains a silence.
	isAlone bool
}

// A pendingWait is the notice of a wait that may yet be short.
type pendingWait struct {
	stderr screen
	mu     sync.Mutex
	timer  *time.Timer
}

func newNotices(stderr screen) notices { return notices{pendingWait: &pendingWait{stderr: stderr}} }

// Enabled implements [slog.Handler].
func (notices) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelInfo }

// WithAttrs implements [slog.Handler].
func (n notices) WithAttrs(attrs []slog.Attr) slog.Handler {
	n.attrs = slices.Concat(n.attrs, attrs)
	return n
}

// WithGroup implements [slog.Handler]. Groups are flattened.
func (n notices) WithGroup(string) slog.Handler { return n }

// Handle implements [slog.Handler]. It goes by a record's level and keys, never by its words: the library
// logs a wait with the key "holder", and a retry with "attempt".
func (n notices) Handle(_ context.Context, record slog.Record) error {
	record.AddAttrs(n.attrs...)
	text, has := "procsafe: "+record.Message, map[string]bool{}
	record.Attrs(func(attr slog.Attr) bool {
		has[attr.Key] = true
		if value := attr.Value.String(); value != "" {
			text += "; " + attr.Key + ": " + value
		}
		return true
	})
	switch {
	case record.Level >= slog.LevelWarn || has["attempt"]:
		n.stderr.line(text)
	case has["holder"] || n.isAlone:
		n.beginWait(text)
	}
	return nil
}

func (w *pendingWait) beginWait(text string) {
	w.endWait()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.timer = time.AfterFunc(longWait, func() { w.stderr.line(text) })
}

func (w *pendingWait) endWait() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.timer != nil {
		w.timer.Stop()
	}
}
