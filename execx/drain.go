package execx

import "time"

const (
	// A writer shows progress only by returning, and one Write can hold a
	// thousand lines for a slow callback. So its patience grows with its size.
	writePatience = 5 * time.Second
	bytePatience  = time.Millisecond
	// stoppedPatience is shorter, since whoever stops a run is waiting for it.
	stoppedPatience = time.Second
	// maxLinger bounds the wait for the end of a pipe that a daemon holds, and
	// with it the number of Writes that can follow the end of the tree.
	maxLinger = 500 * time.Millisecond
)

// A drain judges how long the output of a tree that has ended may take.
type drain struct {
	limit   time.Duration // Options.Drain
	began   time.Time
	stopped time.Time // when a stop was noticed, if one was
}

func (d drain) linger() time.Duration {
	if d.limit != 0 {
		return min(maxLinger, d.limit/2)
	}
	return maxLinger
}

// deadline returns when a Write counts as blocked.
func (d drain) deadline(w write) time.Time {
	if d.limit != 0 {
		return d.began.Add(d.limit)
	}
	if !d.stopped.IsZero() {
		return later(w.began, d.stopped).Add(stoppedPatience)
	}
	return later(w.began, d.began).Add(writePatience + time.Duration(w.size)*bytePatience)
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
