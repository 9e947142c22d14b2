package gitguard

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/procsafe/procsafe/gitguard/internal/gitdir"
)

// lstatInTree fails for a path that leads through a link or out of the tree.
func lstatInTree(t tree, name string) (info fs.FileInfo, full string, ok bool) {
	full = filepath.Join(t.dir, name)
	if !staysInTree(t, name) {
		return nil, full, false
	}
	info, err := os.Lstat(full)
	return info, full, err == nil
}

// staysInTree checks a path from a commit, which a remote chose.
func staysInTree(t tree, name string) bool {
	parent := filepath.Dir(filepath.Join(t.dir, name))
	return filepath.IsLocal(name) && path.Clean(name) == name && name != "." &&
		!slices.Contains(strings.Split(strings.ToLower(name), "/"), ".git") && gitdir.RealPath(parent) == parent
}

// isVacant reports whether a file can be written without replacing anything.
func isVacant(t tree, name string) bool {
	_, err := os.Lstat(filepath.Join(t.dir, name))
	return errors.Is(err, fs.ErrNotExist) && staysInTree(t, name)
}

// removeEmptyDirectories makes room for a file that a directory was to replace.
func removeEmptyDirectories(t tree, name string) {
	for ; name != "."; name = path.Dir(name) {
		info, full, ok := lstatInTree(t, name)
		if ok && (!info.IsDir() || removeBelow(t.dir, full, (*os.Root).Remove) != nil) {
			return
		}
	}
}
