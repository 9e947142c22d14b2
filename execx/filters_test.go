package execx

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
)

const propertyRounds = 3000

func randomText(r *rand.Rand, most int, pieces ...string) string {
	var text strings.Builder
	for range r.IntN(most + 1) {
		text.WriteString(pieces[r.IntN(len(pieces))])
	}
	return text.String()
}

func writeInChunks(t *testing.T, r *rand.Rand, w io.Writer, text string) {
	for most := 1 + r.IntN(40); text != ""; {
		chunk := []byte(text[:min(len(text), r.IntN(most+1))])
		n, err := w.Write(chunk)
		require.NoError(t, err)
		require.Len(t, chunk, n)
		clear(chunk) // a writer must not keep it
		text = text[n:]
	}
}

// wholeRunes returns the offsets between characters next to cut.
func wholeRunes(text string, cut int) (before, after int) {
	for after < cut {
		_, size := utf8.DecodeRuneInString(text[after:])
		before, after = after, after+size
	}
	if after == cut {
		return cut, cut
	}
	return before, after
}

var awkward = []string{"a", "b", "\n", "\r\n", "\r", "é", "𝄞", "\xff", "\xe2\x82", "\x00", "\ufeff"}

func TestCaptureInAnyChunks(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	for range propertyRounds {
		text, limit := randomText(r, 40, awkward...), 1+r.IntN(50)
		want := text
		if len(text) > limit {
			head, _ := wholeRunes(text, limit/2)
			_, tail := wholeRunes(text, len(text)-(limit-limit/2))
			want = fmt.Sprintf("%s\n[... %d bytes omitted ...]\n%s", text[:head], tail-head, text[tail:])
		}
		capture := NewCapture(limit)
		writeInChunks(t, r, capture, text)
		require.Equal(t, want, capture.String(), "%q, limit %d", text, limit)
	}
}

func TestLinesInAnyChunks(t *testing.T) {
	r := rand.New(rand.NewPCG(2, 2))
	for range propertyRounds {
		text, limit := randomText(r, 40, awkward...), 1+r.IntN(12)
		var want, got []string
		for line := range strings.Lines(text) {
			if whole, ok := strings.CutSuffix(line, "\n"); ok {
				line = strings.TrimSuffix(whole, "\r")
			}
			end, _ := wholeRunes(line, min(limit, len(line)))
			want = append(want, fmt.Sprint(line[:end], len(line) > limit))
		}
		lines := Lines(limit, func(line string, truncated bool) { got = append(got, fmt.Sprint(line, truncated)) })
		writeInChunks(t, r, lines, text)
		require.NoError(t, lines.Close())
		require.Equal(t, want, got, "%q, limit %d", text, limit)
	}
}

func TestRedactInAnyChunks(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 3))
	for range propertyRounds {
		text := randomText(r, 60, "a", "a", "b", "\r\n", "\xff")
		secrets := make([]string, r.IntN(4))
		for i := range secrets {
			secrets[i] = randomText(r, 5, "a", "a", "b", "\r\n")
		}
		var want, got strings.Builder
		hiddenTo := 0
		for at := range len(text) {
			wasHidden := at < hiddenTo
			for _, secret := range secrets {
				if secret != "" && strings.HasPrefix(text[at:], secret) {
					hiddenTo = max(hiddenTo, at+len(secret))
				}
			}
			if at >= hiddenTo {
				want.WriteByte(text[at])
			} else if !wasHidden {
				want.WriteString(mask)
			}
		}
		redacted := Redact(&got, secrets...)
		writeInChunks(t, r, redacted, text)
		require.NoError(t, redacted.Close())
		require.Equal(t, want.String(), got.String(), "%q, secrets %q", text, secrets)
	}
}

func TestRedactHoldsBackOnlyAPossibleSecret(t *testing.T) {
	var out bytes.Buffer
	redacted := Redact(&out, "abcd", "cdef")
	fmt.Fprint(redacted, "xabcdefx Enter a value: ab")
	require.Equal(t, "x***x Enter a value: ", out.String())
	require.NoError(t, redacted.Close())
	require.Equal(t, "x***x Enter a value: ab", out.String())
}

func TestRedactReportsItsWritersError(t *testing.T) {
	full := errors.New("disk full")
	r, w := io.Pipe()
	r.CloseWithError(full)
	redacted := Redact(w, "secret")
	_, err := redacted.Write([]byte("text"))
	require.ErrorIs(t, err, full)
	require.ErrorIs(t, redacted.Close(), full)
}

func TestFiltersKeepToTheirLimits(t *testing.T) {
	var got []int
	capture, redactor := &Capture{}, &redactor{to: io.Discard, secrets: [][]byte{[]byte("xy")}, next: []int{0}}
	splitter := &lineSplitter{limit: 1000, fn: func(line string, _ bool) { got = append(got, len(line)) }}
	all := io.MultiWriter(capture, &filterWriter{filter: splitter}, &filterWriter{filter: redactor})
	fmt.Fprint(all, strings.Repeat("x", 2<<20))
	fmt.Fprint(all, "\nnext\n")
	require.Equal(t, []int{1000, 4}, got)
	for _, kept := range [][]byte{capture.head, capture.tail, splitter.partial, redactor.pending, redactor.out} {
		require.Less(t, cap(kept), 256<<10)
	}
}

func TestExtremeLimits(t *testing.T) {
	for _, limit := range []int{math.MinInt, 0, math.MaxInt} {
		capture := NewCapture(limit)
		lines := Lines(limit, func(line string, _ bool) { fmt.Fprint(capture, line) })
		fmt.Fprint(lines, "one\ntwo")
		require.NoError(t, lines.Close())
		require.Equal(t, "onetwo", capture.String())
	}
}

func TestNoCallbackBeginsAfterClose(t *testing.T) {
	var got []string
	entered, release, written := make(chan struct{}), make(chan struct{}), make(chan error)
	lines := Lines(0, func(line string, _ bool) {
		if got = append(got, line); len(got) == 1 {
			close(entered)
			<-release
		}
	})
	go func() {
		_, err := fmt.Fprint(lines, "first\nsecond\nlast")
		written <- err
	}()
	<-entered
	require.ErrorIs(t, lines.Close(), ErrOutputBlocked)
	close(release)
	require.ErrorIs(t, <-written, fs.ErrClosed)
	_, err := lines.Write([]byte("late\n"))
	require.ErrorIs(t, err, fs.ErrClosed)
	require.Error(t, lines.Close(), "lines were lost")
	require.Equal(t, []string{"first"}, got)
}

func TestFiltersRefuseNil(t *testing.T) {
	for _, w := range []io.WriteCloser{Lines(0, nil), Redact(nil, "secret")} {
		_, err := w.Write([]byte("line\n"))
		require.ErrorContains(t, err, "is nil")
		require.ErrorContains(t, w.Close(), "is nil")
	}
}
