// Package disk reads and writes the library's records.
//
// A record is absent, torn, newer or unreadable, and each calls for something else. One
// that is absent or was torn by a crash is no evidence. One that a later release wrote,
// or that cannot be read, is an error: nothing may be concluded from it, and nothing
// written over it.
//
// Reads go past an NFS client's cache. Writes give a shared directory's group its rights.
package disk

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/procsafe/procsafe/internal/atomicfile"
	"github.com/procsafe/procsafe/internal/formatversion"
	"github.com/procsafe/procsafe/internal/groupdir"
	"github.com/procsafe/procsafe/internal/volume"
)

// The modes of what only its user may read.
const (
	DirMode  = 0o700
	FileMode = 0o600
)

// IsAbsent also covers a path below a file.
func IsAbsent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// ReadFile returns nothing for a file that is absent.
func ReadFile(path string) ([]byte, error) {
	_ = volume.Refresh(path) // the read meets the same fault
	data, err := os.ReadFile(path)
	if IsAbsent(err) {
		return nil, nil
	}
	return bytes.TrimPrefix(data, []byte("\ufeff")), err
}

// ReadDir returns nothing for a directory that is absent.
func ReadDir(dir string) ([]fs.DirEntry, error) {
	_ = volume.Refresh(dir) // the read meets the same fault
	entries, err := os.ReadDir(dir)
	if IsAbsent(err) {
		return nil, nil
	}
	return entries, err
}

// Decode reads a JSON object whose "version" is at most known. If it is torn, found is
// false and the record is zero. name is for the error.
func Decode[T any](name string, data []byte, known int) (record T, found bool, err error) {
	var header struct{ Version int }
	if json.Unmarshal(data, &header) != nil || header.Version < 1 {
		return record, false, nil
	}
	if err := formatversion.Check(name, header.Version, known); err != nil {
		return record, false, err
	}
	var whole T
	if json.Unmarshal(data, &whole) != nil {
		return record, false, nil
	}
	return whole, true, nil
}

// ReadRecord is [Decode] for a file, which may be absent.
func ReadRecord[T any](path string, known int) (record T, found bool, err error) {
	data, err := ReadFile(path)
	if err != nil {
		return record, false, err
	}
	return Decode[T](path, data, known)
}

// WriteFile replaces a private file in one step, and makes its directory if need be. The
// result survives a power cut.
func WriteFile(path string, data []byte) error {
	if err := MakeDir(filepath.Dir(path)); err != nil {
		return err
	}
	return atomicfile.Write(path, data, FileMode)
}

// WriteRecord is [WriteFile] for a line of JSON.
func WriteRecord[T any](path string, record T) error {
	data, err := json.Marshal(record)
	if err != nil {
		return err
	}
	return WriteFile(path, append(data, '\n'))
}

// WriteHint is [WriteRecord] for what may be lost in a power cut. It does not wait for the disk.
func WriteHint[T any](path string, record T) error {
	data, err := json.Marshal(record)
	if err != nil {
		return err
	}
	return atomicfile.WriteNoSync(path, append(data, '\n'), FileMode)
}

// Remove deletes a file for good. It may be absent.
func Remove(path string) error {
	if err := os.Remove(path); IsAbsent(err) {
		return nil
	} else if err != nil {
		return err
	}
	return atomicfile.SyncDir(filepath.Dir(path))
}

// MakeDir creates a private directory and its parents so that they survive a power cut.
func MakeDir(dir string) error {
	if info, err := os.Stat(dir); err == nil && info.IsDir() {
		return nil
	}
	parent := filepath.Dir(dir)
	if parent != dir {
		if err := MakeDir(parent); err != nil {
			return err
		}
	}
	if err := groupdir.MkdirAll(dir, DirMode); err != nil {
		return err
	}
	_ = atomicfile.SyncDir(parent) // a parent may be writable and not readable
	return nil
}
