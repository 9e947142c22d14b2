//go:build !unix

package lockfile

import (
	"errors"
	"fmt"
	"hash/crc64"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

const (
	openFlags = os.O_RDONLY
	noFollow  = 0
)

// identify lets the resolved name stand in for an inode number.
func identify(path string, _ fs.FileInfo) fileID {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		path = resolved
	}
	return fileID{inode: crc64.Checksum([]byte(strings.ToLower(path)), crc64.MakeTable(crc64.ECMA))}
}

func openLocked(string, bool, bool) (*os.File, error) {
	return nil, fmt.Errorf("a child cannot inherit a lock on this system: %w", errors.ErrUnsupported)
}

func shareLikeParent(*os.File) {}
