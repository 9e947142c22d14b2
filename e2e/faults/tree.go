package main

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// A tree maps paths to what their files hold. A symbolic link is "-> TARGET",
// and a file that starts with "#!" is executable.
type tree map[string]string

const linkPrefix = "-> "

// with returns a copy that has the others' files too.
func (t tree) with(others ...tree) tree {
	sum := tree{}
	for _, other := range append([]tree{t}, others...) {
		maps.Copy(sum, other)
	}
	return sum
}

// under returns a copy that lies in dir.
func (t tree) under(dir string) tree {
	moved := tree{}
	for path, content := range t {
		moved[filepath.Join(dir, path)] = content
	}
	return moved
}

// without returns a copy that lacks the paths, and all below them.
func (t tree) without(paths ...string) tree {
	rest := t.with()
	maps.DeleteFunc(rest, func(path, _ string) bool {
		return slices.ContainsFunc(paths, func(gone string) bool { return strings.HasPrefix(path+"/", gone+"/") })
	})
	return rest
}

func (t tree) write(dir string) {
	for path, content := range t.under(dir) {
		mustDo(os.MkdirAll(filepath.Dir(path), 0o755))
		if target, isLink := strings.CutPrefix(content, linkPrefix); isLink {
			mustDo(os.Symlink(target, path))
		} else if strings.HasPrefix(content, "#!") {
			mustDo(os.WriteFile(path, []byte(content), 0o755))
		} else {
			mustDo(os.WriteFile(path, []byte(content), 0o644))
		}
	}
}

// isIn checks that dir has every file of the tree.
func (t tree) isIn(dir string) error {
	for _, path := range slices.Sorted(maps.Keys(t)) {
		content, err := readEntry(filepath.Join(dir, path))
		if err != nil {
			return err
		}
		if content != t[path] {
			return fmt.Errorf("%s has %d bytes (%.20q), want %d (%.20q)", filepath.Join(dir, path), len(content), content, len(t[path]), t[path])
		}
	}
	return nil
}

// isAllOf checks that dir has those files and, but for .git, no others.
func (t tree) isAllOf(dir string) error {
	if err := t.isIn(dir); err != nil {
		return err
	}
	found, err := readTree(dir)
	for path := range found {
		if _, wanted := t[path]; !wanted {
			return fmt.Errorf("%s should not exist", filepath.Join(dir, path))
		}
	}
	return err
}

// readTree follows dir itself if that is a link, and leaves out each .git.
func readTree(dir string) (tree, error) {
	found := tree{}
	return found, fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.Name() == ".git" && entry.IsDir():
			return fs.SkipDir
		case entry.Name() != ".git" && !entry.IsDir():
			found[path], err = readEntry(filepath.Join(dir, path))
		}
		return err
	})
}

func readEntry(path string) (string, error) {
	info, err := os.Lstat(path)
	if err != nil {
		return "", err
	}
	if info.Mode()&fs.ModeSymlink != 0 {
		target, err := os.Readlink(path)
		return linkPrefix + target, err
	}
	data, err := os.ReadFile(path)
	if strings.HasPrefix(string(data), "#!") && info.Mode()&0o100 == 0 {
		err = fmt.Errorf("%s is not executable", path)
	}
	return string(data), err
}

// absent checks that nothing has the path.
func absent(path string) error {
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
		return errors.Join(fmt.Errorf("%s should not exist", path), err)
	}
	return nil
}

// lines returns a text that takes several pages and several writes.
func lines(line string) string { return strings.Repeat(line+"\n", 20_000/(len(line)+1)) }
