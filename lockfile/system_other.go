//go:build !unix

package lockfile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

const (
	openFlags = os.O_RDONLY
	noFollow  = 0
)

func identify(path string, _ fs.FileInfo) fileID {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		path = resolved
	}
	return fileID{name: strings.ToLower(path)}
}

func openLocked(string, bool, bool) (*os.File, error) {
	return nil, fmt.Errorf("a child cannot inherit a lock on this system: %w", errors.ErrUnsupported)
}

func shareLikeParent(*os.File) {}
