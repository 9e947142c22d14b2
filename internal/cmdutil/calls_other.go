//go:build !linux

package cmdutil

import (
	"io"
	"os"
)

// watchTerminal reports false: here a tapped stream is always a pipe.
func watchTerminal(*os.File, io.Writer, io.Writer) (tty *os.File, relay io.Closer, ok bool) {
	return nil, nil, false
}

// OpenForWriting is false here: only Linux can tell before an exec.
func OpenForWriting(string) bool { return false }
