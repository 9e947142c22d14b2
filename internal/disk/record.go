package disk

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
)

// The modes of what only its user may read.
const (
	DirMode  = 0o700
	FileMode = 0o600
)

// Decode reads a JSON object whose "version" is at most known. If it is torn, found is
// false and the record is zero. name is for the error.
func Decode[T any](name string, data []byte, known int) (record T, found bool, err error) {
	var header struct{ Version int }
	if bytes.HasPrefix(data, []byte(`{"version":1,`)) { // as it was written, which saves parsing it twice
		header.Version = 1
	} else if json.Unmarshal(data, &header) != nil || header.Version < 1 {
		return record, false, nil
	}
	if err := CheckVersion(name, header.Version, known); err != nil {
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
	if err := MkdirPrivate(filepath.Dir(path)); err != nil {
		return err
	}
	return Replace(path, data, FileMode)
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
	return ReplaceUnflushed(path, append(data, '\n'), FileMode)
}

// Remove deletes a file for good. It may be absent.
func Remove(path string) error {
	if err := os.Remove(path); IsAbsent(err) {
		return nil
	} else if err != nil {
		return err
	}
	return FlushDir(filepath.Dir(path))
}

// CheckVersion returns an error that names path if its version, found, is above the
// newest one known: rewriting it would lose what this release cannot read. Whether a lower version is valid is the caller's matter.
func CheckVersion(path string, found, known int) error {
	if found <= known {
		return nil
	}
	return fmt.Errorf("%s has format version %d, and this program reads up to version %d: upgrade procsafe, or use another directory",
		path, found, known)
}

// Unlink is [Remove] without the wait for the disk.
func Unlink(path string) error {
	if err := os.Remove(path); !IsAbsent(err) {
		return err
	}
	return nil
}
