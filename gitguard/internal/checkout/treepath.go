package checkout

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/procsafe/procsafe/gitguard/internal/gitdir"
)

// lstatInTree returns no info for a path that is absent, or that leads through
// a link or out of the tree.
func lstatInTree(t Tree, name string) (info fs.FileInfo, full string, err error) {
	full = filepath.Join(t.Dir, name)
	if inside, err := staysInTree(t, name); !inside {
		return nil, full, err
	}
	if info, err = os.Lstat(full); gitdir.MeansAbsent(err) {
		return nil, full, nil
	}
	return info, full, err
}

// staysInTree checks a path from a commit, which a remote chose.
func staysInTree(t Tree, name string) (bool, error) {
	if !filepath.IsLocal(name) || path.Clean(name) != name || name == "." || slices.Contains(strings.Split(strings.ToLower(name), "/"), ".git") {
		return false, nil
	}
	for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
		info, err := os.Lstat(filepath.Join(t.Dir, dir))
		if err != nil && !gitdir.MeansAbsent(err) && !errors.Is(err, syscall.ELOOP) {
			return false, err
		} else if err == nil && info.Mode()&(fs.ModeSymlink|fs.ModeIrregular) != 0 {
			return false, nil
		}
	}
	return true, nil
}

// isVacant reports whether a file can be written without replacing anything.
func isVacant(t Tree, name string) (bool, error) {
	if inside, err := staysInTree(t, name); !inside {
		return false, err
	}
	_, err := os.Lstat(filepath.Join(t.Dir, name))
	if err != nil && !gitdir.MeansAbsent(err) {
		return false, err
	}
	return os.IsNotExist(err), nil
}

// removeEmptyDirectories makes room for a file that a directory was to replace.
func removeEmptyDirectories(t Tree, name string) error {
	for ; name != "."; name = path.Dir(name) {
		info, full, err := lstatInTree(t, name)
		if err != nil || info != nil && !info.IsDir() {
			return err
		} else if info == nil {
			continue
		}
		if err := gitdir.RemoveBelow(t.Dir, full, (*os.Root).Remove); errors.Is(err, fs.ErrExist) {
			return nil // it is not empty
		} else if err != nil {
			return err
		}
	}
	return nil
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
