package pipes

import "time"

const (
	// WritePatience and bytePatience are what one Write gets. A writer shows
	// progress only by returning, and a Write can hold a thousand lines for a
	// slow callback, so the time grows with the size.
	WritePatience = 5 * time.Second
	bytePatience  = time.Millisecond
	// stoppedPatience is shorter, since whoever stops a run is waiting for it.
	stoppedPatience = time.Second
	// MaxLinger bounds the wait for the end of a pipe that a daemon holds, and
	// with it the number of Writes that can follow the end of the tree.
	MaxLinger = 500 * time.Millisecond
	// drainPoll is how soon a blocked writer or a stop is noticed.
	drainPoll = 20 * time.Millisecond
	// stdinPatience lets a reader that is not blocked finish its last Read, so
	// that the caller can use it again.
	stdinPatience = 20 * time.Millisecond
)

// A drain judges how long the output of a tree that has ended may take.
type drain struct {
	limit   time.Duration // Options.Drain
	began   time.Time
	stopped time.Time // when a stop was noticed, if one was
}

func (d drain) linger() time.Duration {
	if d.limit != 0 {
		return min(MaxLinger, d.limit/2)
	}
	return MaxLinger
}

// deadline returns when a Write counts as blocked.
func (d drain) deadline(w write) time.Time {
	if d.limit != 0 {
		return d.began.Add(d.limit)
	}
	if !d.stopped.IsZero() {
		return later(w.began, d.stopped).Add(stoppedPatience)
	}
	return later(w.began, d.began).Add(WritePatience + time.Duration(w.size)*bytePatience)
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
