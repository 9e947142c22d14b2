package cmdutil

import (
	"io"
	"reflect"
	"sync"
)

// SameWriter reports whether a and b are one non-nil writer, as far as == can
// tell. See [Serialize] for the others.
func SameWriter(a, b io.Writer) bool {
	return a != nil && reflect.ValueOf(a).Comparable() && a == b
}

// Serialize puts a and b behind one mutex if they may be one writer that ==
// cannot compare, such as a func. It returns any others as they are.
func Serialize(a, b io.Writer) (io.Writer, io.Writer) {
	if a == nil || reflect.TypeOf(a) != reflect.TypeOf(b) || reflect.ValueOf(a).Comparable() {
		return a, b
	}
	mu := new(sync.Mutex)
	return &lockedWriter{mu, a}, &lockedWriter{mu, b}
}

type lockedWriter struct {
	mu *sync.Mutex
	to io.Writer
}

func (w *lockedWriter) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.to.Write(p)
}
