package execx

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"math"
	"sync/atomic"
)

// Lines returns a writer that calls fn once for each line, without its "\n" or
// "\r\n". A line of more than limit bytes is cut, never inside a UTF-8
// character, and marked as truncated; the lines after it arrive as usual. A
// limit that is not positive means 64 KiB.
//
// The writer is safe for concurrent use, and calls fn from one Write at a time.
// Close passes on a last line that has no newline. No call of fn begins after
// Close has returned. If a Write is in flight, its remaining lines are dropped and
// Close returns an error: [ErrOutputBlocked] if fn has not returned within 100 ms.
func Lines(limit int, fn func(line string, truncated bool)) io.WriteCloser {
	if fn == nil {
		return &filterWriter{err: errors.New("execx: the function given to Lines is nil")}
	}
	return &filterWriter{filter: &lineSplitter{limit: min(limitOrDefault(limit), math.MaxInt-runeSlack), fn: fn}}
}

type lineSplitter struct {
	limit   int
	fn      func(line string, truncated bool)
	partial []byte // with runeSlack, so that an over-long line stays over-long without its "\r"
}

func (s *lineSplitter) write(p []byte, closed *atomic.Bool) error {
	for {
		end := bytes.IndexByte(p, '\n')
		if end < 0 {
			s.hold(p)
			return nil
		}
		line := p[:end]
		if len(s.partial) > 0 {
			s.hold(line)
			line, s.partial = s.partial, s.partial[:0]
		}
		if len(line) > 0 && line[len(line)-1] == '\r' {
			line = line[:len(line)-1]
		}
		if closed.Load() {
			return fs.ErrClosed
		}
		s.emit(line)
		p = p[end+1:]
	}
}

func (s *lineSplitter) hold(p []byte) { s.partial, _ = fill(s.partial, p, s.limit+runeSlack) }

func (s *lineSplitter) emit(line []byte) {
	truncated := len(line) > s.limit
	if truncated {
		end, _ := runeAround(line, s.limit)
		line = line[:end]
	}
	s.fn(string(line), truncated)
}

func (s *lineSplitter) flush() error {
	if len(s.partial) > 0 {
		s.emit(s.partial)
	}
	return nil
}
