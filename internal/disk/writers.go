package disk

import (
	"errors"
	"io/fs"
	"os"
)

// MkdirAllForWriters creates path and its parents, and opens each new one to all who may write
// to the directory above it, whatever the umask. Otherwise the first user of a lock would shut
// the others out. They could replace it anyway.
func MkdirAllForWriters(path string) error {
	return mkdirEach(path, func(dir string) error {
		if err := Mkdir(dir, 0o777); err != nil {
			return err
		}
		if created, err := os.OpenFile(dir, os.O_RDONLY|noFollow, 0); err == nil {
			shareWithWriters(created)
			_ = created.Close() // nothing was written
		}
		return nil
	})
}

// CreateForWriters is [MkdirAllForWriters] for one empty file. One that exists stays as it is.
func CreateForWriters(path string) error {
	created, err := OpenFile(path, os.O_RDONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if errors.Is(err, fs.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	shareWithWriters(created)
	return created.Close()
}
