package disk

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"
	"time"
)

var (
	// ErrTooLarge means that the input is longer than the limit.
	ErrTooLarge = errors.New("too large")
	// ErrNotRegular means that the path names a directory, a pipe or a device.
	ErrNotRegular = errors.New("not a regular file")
)

// ReadAtMost returns all of r. It never returns a part: more than limit bytes are
// [ErrTooLarge], and a failed read is an error.
func ReadAtMost(r io.Reader, limit int64) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, limit+1))
	if err != nil {
		return nil, err
	}
	if int64(len(data)) > limit {
		return nil, fmt.Errorf("%w: the limit is %d bytes", ErrTooLarge, limit)
	}
	return data, nil
}

// ReadLimited is [ReadAtMost] for a file that someone else chooses, as in a pull request: it must be
// regular, or a link to such a file. Its errors name the
// path. Only [fs.ErrNotExist] says that the file is absent.
func ReadLimited(path string, limit int64) ([]byte, error) {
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
	data, err := ReadAtMost(file, limit)
	if errors.Is(err, ErrTooLarge) {
		err = &fs.PathError{Op: "read", Path: path, Err: err}
	}
	return data, err
}

// IsAbsent reports whether err shows that a path names nothing, as one below a file does. Any other
// error shows nothing about it.
func IsAbsent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// IsUnwritable reports whether err shows that this user may not write there.
func IsUnwritable(err error) bool {
	return errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS)
}

// IsFull reports whether err shows that the volume, or this user's quota on it, has no room.
func IsFull(err error) bool { return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) }

// ReadFile returns a file of our own without its byte order mark, and nothing for one that is absent.
func ReadFile(path string) ([]byte, error) {
	_ = Refresh(path) // the read meets the same fault
	data, err := os.ReadFile(path)
	if IsAbsent(err) {
		return nil, nil
	}
	return bytes.TrimPrefix(data, []byte("\ufeff")), err
}

// ReadDir returns nothing for a directory that is absent.
func ReadDir(dir string) ([]fs.DirEntry, error) {
	_ = Refresh(dir) // the read meets the same fault
	entries, err := os.ReadDir(dir)
	if IsAbsent(err) {
		return nil, nil
	}
	return entries, err
}

// List returns the names in dir, in order, and none for a directory that is absent.
func List(dir string) ([]string, error) {
	entries, err := ReadDir(dir)
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names, err
}

// ModTime returns the zero time for a file that is absent. It follows no link.
func ModTime(path string) (time.Time, error) {
	stamp, err := StampOf(path)
	if IsAbsent(err) {
		return time.Time{}, nil
	}
	return stamp.Modified, err
}

// Present is [Exists] for where a guess could do harm: it asks the server, and fails where it cannot tell.
func Present(path string) (bool, error) {
	modified, err := ModTime(path)
	return !modified.IsZero(), err
}

// ReadFresh is [ReadLimited] that sees what another host has just written.
func ReadFresh(path string, limit int64) ([]byte, error) {
	if err := Refresh(path); err != nil {
		return nil, err
	}
	return ReadLimited(path, limit)
}

// Names is [List] for where a name that is missed does no harm: a directory that
// cannot be read is empty.
func Names(dir string) []string {
	names, _ := List(dir)
	return names
}

// Modified is [ModTime] for where a file that cannot be looked at may pass for absent.
func Modified(path string) time.Time {
	modified, _ := ModTime(path)
	return modified
}
