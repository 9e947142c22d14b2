//go:build unix

package pipes

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/procsafe/procsafe/internal/cmdutil"
)

// maxPipeSize is the most that Linux lets an ordinary user put in a pipe.
const maxPipeSize = 1 << 20

// readBuffered returns what a pipe holds, without waiting, and whether anyone
// still has it open for writing.
func readBuffered(pipe *os.File) (data []byte, held bool) {
	_ = cmdutil.Control(pipe, func(fd int) error { // a closed pipe holds nothing
		data = make([]byte, maxPipeSize+1)
		n, _ := unix.Read(fd, data[:maxPipeSize])
		n = max(n, 0)
		more, _ := unix.Read(fd, data[n:n+1]) // 0 only at the end
		data, held = data[:n+max(more, 0)], more != 0
		return nil
	})
	return data, held
}

// OpenReaders opens a read end of each output pipe that would lose its reader
// with this process. The caller closes them, also after an error.
func (s *Set) OpenReaders() (readers []*os.File, err error) {
	for _, f := range append(s.ReadEnds(), slices.Compact(slices.Clone(s.files))...) {
		open := cmdutil.Duplicate
		if !IsOSPipe(f) {
			continue
		} else if slices.Contains(s.files, f) {
			open = openReadEnd
		}
		reader, err := open(f)
		if err != nil {
			return readers, err
		}
		readers = append(readers, reader)
	}
	return readers, nil
}

func openReadEnd(writeEnd *os.File) (*os.File, error) {
	reader, err := os.OpenFile(fmt.Sprint("/proc/self/fd/", writeEnd.Fd()), os.O_RDONLY|unix.O_NONBLOCK, 0)
	if errors.Is(err, unix.ENOENT) {
		err = fmt.Errorf("keeping a StdoutPipe writable needs /proc; give the Cmd a writer instead: %w",
			errors.ErrUnsupported)
	}
	return reader, err
}
