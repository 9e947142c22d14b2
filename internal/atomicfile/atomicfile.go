// Package atomicfile replaces files so that a reader sees the old content or
// the new, and never a part.
package atomicfile

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/procsafe/procsafe/internal/groupdir"
)

// Write replaces path with data. The result survives a kill, and a power loss
// once Write has returned. The umask applies to perm, but in a shared directory
// (see [groupdir]) the group gets the owner's rights. A symbolic link at path
// is replaced, not followed.
func Write(path string, data []byte, perm fs.FileMode) error {
	if err := replace(groupdir.OpenFile, path, data, perm, true); err != nil {
		return err
	}
	return SyncDir(filepath.Dir(path))
}

// WriteSecret is [Write] for a file that not even the group of a shared directory may read.
func WriteSecret(path string, data []byte) error {
	if err := replace(os.OpenFile, path, data, 0o600, true); err != nil {
		return err
	}
	return SyncDir(filepath.Dir(path))
}

// WriteNoSync is [Write] without the wait for the disk: after a power loss
// the file may be old or empty.
func WriteNoSync(path string, data []byte, perm fs.FileMode) error {
	return replace(groupdir.OpenFile, path, data, perm, false)
}

func replace(open func(string, int, fs.FileMode) (*os.File, error), path string, data []byte, perm fs.FileMode, durable bool) error {
	temp := TempPath(filepath.Dir(path))
	file, err := open(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, perm)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err == nil && durable {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err == nil {
		err = rename(temp, path)
	}
	if err != nil {
		_ = os.Remove(temp) // the first error is the cause
	}
	return err
}

// rename waits a little on Windows, which replaces no file that someone is reading.
func rename(from, to string) error {
	err := os.Rename(from, to)
	for pause := time.Millisecond; runtime.GOOS == "windows" && errors.Is(err, fs.ErrPermission) && pause < time.Second; pause *= 2 {
		time.Sleep(pause)
		err = os.Rename(from, to)
	}
	return err
}

// TempPath returns an unused name in dir for something that will be renamed
// into place.
func TempPath(dir string) string {
	return filepath.Join(dir, groupdir.TempPrefix+rand.Text())
}

// IsTemp reports whether a base name came from [TempPath], so that what a
// killed writer left can be swept.
func IsTemp(name string) bool {
	return strings.HasPrefix(name, groupdir.TempPrefix)
}

// SyncDir makes the names in dir durable, where the system can.
func SyncDir(dir string) error {
	if runtime.GOOS == "windows" {
		return nil
	}
	file, err := os.Open(dir)
	if err != nil {
		return err
	}
	err = file.Sync()
	if errors.Is(err, syscall.EINVAL) || errors.Is(err, errors.ErrUnsupported) {
		err = nil // some network and FUSE file systems
	}
	return errors.Join(err, file.Close())
}
