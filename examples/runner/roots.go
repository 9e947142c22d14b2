package main

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

var (
	configFile = regexp.MustCompile(`^[^.].*\.(tf|tofu)(\.json)?$`)

	// Strings are matched too, so that a "/*" inside one opens no comment.
	stringOrComment = regexp.MustCompile(`"(?:[^"\\\n]|\\.)*"|(?s:/\*.*?\*/)|(?:#|//).*`)
	localSource     = regexp.MustCompile(`\bsource"?\s*[=:]\s*"(\.\.?/[^"]*)"`)
)

// chooseRoots checks the named roots, or finds all if none is named.
func chooseRoots(checkout string, named []string) ([]string, error) {
	if len(named) == 0 {
		return findRoots(os.DirFS(checkout))
	}
	var roots []string
	for _, name := range named {
		root := filepath.ToSlash(filepath.Clean(name))
		entries, _ := os.ReadDir(filepath.Join(checkout, root)) // none, if it is no directory
		if !slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return configFile.MatchString(entry.Name()) }) {
			return nil, fmt.Errorf("%q is not a directory with Terraform files at this revision", name)
		}
		if !slices.Contains(roots, root) {
			roots = append(roots, root)
		}
	}
	return roots, nil
}

// findRoots returns the directories with Terraform files, except hidden ones,
// those below "modules", and those that another one calls as a module.
func findRoots(repo fs.FS) ([]string, error) {
	dirs, called := map[string]bool{}, map[string]bool{}
	err := fs.WalkDir(repo, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && name != "." && strings.HasPrefix(entry.Name(), "."):
			return fs.SkipDir
		case entry.IsDir() || !configFile.MatchString(entry.Name()):
			return nil
		}
		dirs[path.Dir(name)] = true
		if !entry.Type().IsRegular() {
			return nil // a link can lead anywhere, even to a device
		}
		text, err := fs.ReadFile(repo, name)
		for _, match := range localSource.FindAllStringSubmatch(withoutComments(string(text)), -1) {
			if module := path.Join(path.Dir(name), match[1]); module != path.Dir(name) {
				called[module] = true
			}
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	maps.DeleteFunc(dirs, func(dir string, _ bool) bool {
		return called[dir] || slices.Contains(strings.Split(dir, "/"), "modules")
	})
	if len(dirs) == 0 {
		return nil, errors.New("found no Terraform root at this revision: name one after the flags")
	}
	return slices.Sorted(maps.Keys(dirs)), nil
}

func withoutComments(text string) string {
	return stringOrComment.ReplaceAllStringFunc(text, func(token string) string {
		if token[0] == '"' {
			return token
		}
		return " "
	})
}
