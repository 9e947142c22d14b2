package checkout

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/procsafe/procsafe/gitguard/internal/gitdir"
)

// lstatInTree returns no info for a path that is absent, or that leads through
// a link or out of the tree.
func lstatInTree(t Tree, name string) (info fs.FileInfo, full string, err error) {
	full = filepath.Join(t.Dir, name)
	if info, err = os.Lstat(full); gitdir.MeansAbsent(err) || err == nil && !staysInTree(t, name) {
		return nil, full, nil
	}
	return info, full, err
}

// staysInTree checks a path from a commit, which a remote chose.
func staysInTree(t Tree, name string) bool {
	parent := filepath.Dir(filepath.Join(t.Dir, name))
	return filepath.IsLocal(name) && path.Clean(name) == name && name != "." &&
		!slices.Contains(strings.Split(strings.ToLower(name), "/"), ".git") && gitdir.RealPath(parent) == parent
}

// isVacant reports whether a file can be written without replacing anything.
func isVacant(t Tree, name string) (bool, error) {
	_, err := os.Lstat(filepath.Join(t.Dir, name))
	if err != nil && !gitdir.MeansAbsent(err) {
		return false, err
	}
	return os.IsNotExist(err) && staysInTree(t, name), nil
}

// removeEmptyDirectories makes room for a file that a directory was to replace.
func removeEmptyDirectories(t Tree, name string) {
	for ; name != "."; name = path.Dir(name) {
		info, full, _ := lstatInTree(t, name) // git names a directory that stays in its way
		if info != nil && (!info.IsDir() || gitdir.RemoveBelow(t.Dir, full, (*os.Root).Remove) != nil) {
			return
		}
	}
}

// openDirectories lets the owner change each directory below top, but for one.
// The step that follows names any that stays closed.
func openDirectories(top, but string) {
	_ = filepath.WalkDir(top, func(dir string, entry fs.DirEntry, err error) error {
		if dir == but {
			return fs.SkipDir
		}
		if err == nil && entry.IsDir() {
			if info, err := entry.Info(); err == nil && info.Mode()&0o700 != 0o700 {
				_ = os.Chmod(dir, info.Mode()|0o700)
			}
		}
		return nil
	})
}

func removeTree(dir string) error {
	if os.RemoveAll(dir) == nil {
		return nil
	}
	openDirectories(dir, "")
	return os.RemoveAll(dir)
}
