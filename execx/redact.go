package execx

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"slices"
	"sync/atomic"
)

const (
	mask = "***"
	// redactChunk bounds the memory that one large Write takes.
	redactChunk = 64 << 10
)

// Redact returns a writer that passes its input on to w with "***" in the place
// of each secret, also of one that is split across Writes. Secrets that overlap
// become one mask. They are matched byte for byte, so list each encoding that
// may appear; empty ones are ignored.
//
// It holds back only bytes that may be the start of a secret. Close passes them
// on, and does not close w. Concurrent use and Close are as for [Lines].
//
// Put Redact in front of a [Capture] or of Lines: behind them, it would miss a
// secret that they have cut.
func Redact(w io.Writer, secrets ...string) io.WriteCloser {
	if w == nil {
		return &filterWriter{err: errors.New("execx: the writer given to Redact is nil")}
	}
	r := &redactor{to: w}
	for _, secret := range secrets {
		if secret != "" {
			r.secrets = append(r.secrets, []byte(secret))
		}
	}
	r.next = make([]int, len(r.secrets))
	return &filterWriter{filter: r}
}

type redactor struct {
	to      io.Writer
	secrets [][]byte
	pending []byte
	masked  int // how much of pending the last mask stands for

	next []int // where each secret occurs next in pending
	out  []byte
}

func (r *redactor) write(p []byte, closed *atomic.Bool) error {
	for chunk := range slices.Chunk(p, redactChunk) {
		if closed.Load() {
			return fs.ErrClosed
		}
		r.pending = append(r.pending, chunk...)
		if err := r.release(r.undecided()); err != nil {
			return err
		}
	}
	return nil
}

func (r *redactor) flush() error { return r.release(len(r.pending)) }

// undecided returns the first offset at which further input may complete a secret.
func (r *redactor) undecided() int {
	first := len(r.pending)
	for _, secret := range r.secrets {
		for at := max(0, len(r.pending)-len(secret)+1); at < first; at++ {
			if r.pending[at] == secret[0] && bytes.HasPrefix(secret, r.pending[at:]) {
				first = at
			}
		}
	}
	return first
}

// release writes pending[:end], masking every secret that starts there.
func (r *redactor) release(end int) error {
	r.out = r.out[:0]
	for i := range r.secrets {
		r.seek(i, 0)
	}
	for len(r.next) > 0 {
		at := slices.Min(r.next)
		if at >= end {
			break
		}
		if at >= r.masked {
			r.out = append(append(r.out, r.pending[r.masked:at]...), mask...)
		}
		i := slices.Index(r.next, at)
		r.masked = max(r.masked, at+len(r.secrets[i]))
		r.seek(i, at+1)
	}
	r.out = append(r.out, r.pending[min(r.masked, end):end]...)
	r.masked = max(0, r.masked-end)
	r.pending = append(r.pending[:0], r.pending[end:]...)
	if len(r.out) == 0 {
		return nil
	}
	n, err := r.to.Write(r.out)
	if err == nil && n < len(r.out) {
		return io.ErrShortWrite
	}
	return err
}

func (r *redactor) seek(secret, from int) {
	r.next[secret] = len(r.pending)
	if at := bytes.Index(r.pending[from:], r.secrets[secret]); at >= 0 {
		r.next[secret] = from + at
	}
}
