package disk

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
)

// Replace replaces path with data. The result survives a kill, and a power loss
// once Replace has returned. The umask applies to perm, but in a shared directory
// the group gets the owner's rights. A symbolic link at path
// is replaced, not followed.
func Replace(path string, data []byte, perm fs.FileMode) error {
	return replace(OpenFile, path, data, perm, true)
}

// ReplaceSecret is [Replace] for a file that not even the group of a shared directory may read.
func ReplaceSecret(path string, data []byte) error {
	return replace(os.OpenFile, path, data, 0o600, true)
}

// ReplaceUnflushed is [Replace] without the wait for the disk: after a power loss
// the file may be old or empty.
func ReplaceUnflushed(path string, data []byte, perm fs.FileMode) error {
	return replace(OpenFile, path, data, perm, false)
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
	} else if durable {
		err = FlushDir(filepath.Dir(path))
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
	return dir + string(os.PathSeparator) + TempPrefix + rand.Text() // not Join: ".." after a link is not lexical
}

// IsTemp reports whether a base name came from [TempPath], so that what a
// killed writer left can be swept.
func IsTemp(name string) bool {
	return strings.HasPrefix(name, TempPrefix)
}

// FlushDir makes the names in dir durable, where the system can.
func FlushDir(dir string) error {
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
