package execx

import (
	"fmt"
	"sync"
	"unicode/utf8"
)

// defaultLimit stands in for a limit that is not positive.
const defaultLimit = 64 << 10

// runeSlack is how many bytes beyond a cut tell whether it splits a character.
const runeSlack = utf8.UTFMax - 1

// A Capture is a writer that keeps the head and the tail of what it is given,
// in bounded memory. It is safe for concurrent use. The zero value has the
// default limit.
type Capture struct {
	mu    sync.Mutex
	limit int
	total int64
	head  []byte
	tail  []byte // a ring once it is full
	next  int    // the oldest byte of the ring
}

// NewCapture returns a Capture that keeps limit bytes, half from each end.
// A limit that is not positive means 64 KiB.
func NewCapture(limit int) *Capture { return &Capture{limit: limit} }

func (c *Capture) sizes() (head, tail int) {
	limit := limitOrDefault(c.limit)
	return limit / 2, limit - limit/2
}

// Write never fails.
func (c *Capture) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	headSize, tailSize := c.sizes()
	c.total += int64(len(p))
	c.head, _ = fill(c.head, p, headSize+runeSlack)

	rest := p[max(0, len(p)-tailSize-runeSlack):]
	for c.tail, rest = fill(c.tail, rest, tailSize+runeSlack); len(rest) > 0; {
		n := copy(c.tail[c.next:], rest)
		c.next, rest = (c.next+n)%len(c.tail), rest[n:]
	}
	return len(p), nil
}

// String returns all that was written, if it fits the limit. Otherwise a line
// such as "[... 1234 bytes omitted ...]" stands between head and tail. The cuts
// split no UTF-8 character.
func (c *Capture) String() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	headSize, tailSize := c.sizes()
	tail := append(append([]byte(nil), c.tail[c.next:]...), c.tail[:c.next]...)
	if c.total <= int64(headSize+tailSize) {
		return string(c.head) + string(tail[len(tail)-(int(c.total)-len(c.head)):])
	}
	headEnd, _ := runeAround(c.head, headSize)
	_, tailStart := runeAround(tail, len(tail)-tailSize)
	omitted := c.total - int64(headEnd) - int64(len(tail)-tailStart)
	return fmt.Sprintf("%s\n[... %d bytes omitted ...]\n%s", c.head[:headEnd], omitted, tail[tailStart:])
}

func limitOrDefault(limit int) int {
	if limit <= 0 {
		return defaultLimit
	}
	return limit
}

// fill appends from p to buf up to size, and returns what did not fit.
func fill(buf, p []byte, size int) (filled, rest []byte) {
	n := min(len(p), size-len(buf))
	return append(buf, p[:n]...), p[n:]
}

// runeAround returns the bounds of the character that a cut of text would
// split, or the cut itself twice.
func runeAround(text []byte, cut int) (start, end int) {
	for start := cut - 1; start >= max(0, cut-runeSlack); start-- {
		if _, size := utf8.DecodeRune(text[start:]); start+size > cut {
			return start, start + size
		}
	}
	return cut, cut
}
