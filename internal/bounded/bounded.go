// Package bounded reads input whose size someone else chooses, such as a file
// in a pull request, without letting it block the reader or fill its memory.
package bounded

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"
)

var (
	// ErrTooLarge means that the input is longer than the limit.
	ErrTooLarge = errors.New("too large")
	// ErrNotRegular means that the path names a directory, a pipe or a device.
	ErrNotRegular = errors.New("not a regular file")
)

// Read returns all of r. It never returns a part: more than limit bytes are
// [ErrTooLarge], and a failed read is an error.
func Read(r io.Reader, limit int64) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, limit+1))
	if err != nil {
		return nil, err
	}
	if int64(len(data)) > limit {
		return nil, fmt.Errorf("%w: the limit is %d bytes", ErrTooLarge, limit)
	}
	return data, nil
}

// ReadFile is [Read] for a regular file, or a link to one. Its errors name the
// path. Only [fs.ErrNotExist] says that the file is absent.
func ReadFile(path string, limit int64) ([]byte, error) {
	// Opening a named pipe would take its writer from the reader that it is meant for.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, &fs.PathError{Op: "read", Path: path, Err: ErrNotRegular}
	}
	// Should it have become one since, O_NONBLOCK keeps the open from waiting.
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, &fs.PathError{Op: "read", Path: path, Err: ErrNotRegular}
	}
	data, err := Read(file, limit)
	if errors.Is(err, ErrTooLarge) {
		err = &fs.PathError{Op: "read", Path: path, Err: err}
	}
	return data, err
}
