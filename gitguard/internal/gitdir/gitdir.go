// Package gitdir reads the layout of a repository without running git, which
// refuses to answer in a damaged one.
package gitdir

import (
	"unicode"

	"github.com/procsafe/procsafe/internal/disk"

	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

var (
	// ErrNone means that the directory holds no repository, not even a part.
	ErrNone = errors.New("no repository")
	// ErrBadGitfile means that .git is a file or a link that leads to no git directory.
	ErrBadGitfile = errors.New("does not lead to a git directory")
)

// pointerLimit bounds the files that hold one path or one ref.
const pointerLimit = 8 << 10

// A Layout names the directories of one repository.
type Layout struct {
	Git    string // holds this work tree's HEAD and index
	Common string // holds objects and refs; differs from Git in a linked work tree
	Bare   bool
}

// Resolve finds the repository in dir, and never one above it. A directory
// named .git counts however incomplete it is.
func Resolve(dir string) (Layout, error) {
	dotGit := filepath.Join(dir, ".git")
	info, err := os.Lstat(dotGit)
	switch {
	case err == nil && info.IsDir():
		return layoutOf(dotGit), nil
	case err == nil:
		return followGitfile(dotGit)
	case !disk.IsAbsent(err):
		return Layout{}, err
	}
	if layout := layoutOf(dir); layout.Complete() {
		layout.Bare = true
		return layout, nil
	}
	return Layout{}, ErrNone
}

func followGitfile(path string) (Layout, error) {
	target, ok := strings.CutPrefix(ReadLine(path), "gitdir: ")
	if disk.IsDir(path) { // a symbolic link serves as a gitfile
		target, ok = path, true
	}
	if ok {
		if layout := layoutOf(pointedAt(filepath.Dir(path), target)); layout.Complete() {
			return layout, nil
		}
	}
	return Layout{}, fmt.Errorf("%s %w", path, ErrBadGitfile)
}

func layoutOf(git string) Layout {
	if target := ReadLine(filepath.Join(git, "commondir")); target != "" {
		if linked := (Layout{Git: git, Common: pointedAt(git, target)}); linked.hasStores() {
			return linked
		}
	}
	return Layout{Git: git, Common: git}
}

// pointedAt resolves a path that was read from a file in dir. It does not
// clean the path first: ".." after a symbolic link is not lexical.
func pointedAt(dir, target string) string {
	if !filepath.IsAbs(target) {
		target = dir + string(filepath.Separator) + target
	}
	return disk.RealPath(target)
}

// Complete reports whether the parts that git looks for are all there.
func (l Layout) Complete() bool {
	return disk.Exists(filepath.Join(l.Git, "HEAD")) && l.hasStores()
}

// Recognizable reports whether git's search for a repository would stop here.
func (l Layout) Recognizable() bool {
	return l.Complete() && !holdsNoRef(filepath.Join(l.Git, "HEAD"))
}

func (l Layout) hasStores() bool {
	return disk.IsDir(filepath.Join(l.Common, "objects")) && disk.IsDir(filepath.Join(l.Common, "refs"))
}

// Outermost returns the common directory of the top superproject, if this is
// a submodule whose git directory is kept there, and else l.Common.
func (l Layout) Outermost() string {
	outermost := l.Common
	for dir := filepath.Dir(l.Common); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if filepath.Base(dir) != "modules" {
			continue
		}
		if parent := layoutOf(filepath.Dir(dir)); parent.Complete() {
			outermost = parent.Common
		}
	}
	return outermost
}

// Enclosing returns the repository that a git started in path would use.
func Enclosing(path string) (Layout, bool) {
	for ; ; path = filepath.Dir(path) {
		if layout, err := Resolve(path); err == nil && layout.Complete() {
			return layout, true
		}
		if path == filepath.Dir(path) {
			return Layout{}, false
		}
	}
}

// ReadLine returns the first line of a small regular file, or "".
func ReadLine(path string) string {
	content, _ := disk.ReadLimited(path, pointerLimit)
	line, _, _ := strings.Cut(string(content), "\n")
	return strings.TrimRight(line, "\r")
}

// IsHex reports whether text is made of lower-case hexadecimal digits.
func IsHex(text string) bool {
	return text != "" && strings.Trim(text, "0123456789abcdef") == ""
}

// IsObjectID reports whether text is a whole SHA-1 or SHA-256 object name.
func IsObjectID(text string) bool {
	return (len(text) == 40 || len(text) == 64) && IsHex(text)
}

// IsRefName refuses what would give a refspec another meaning. A remote chooses names too.
func IsRefName(name string) bool {
	return !strings.ContainsAny(name, ` :*?[\^~`) && !strings.ContainsFunc(name, unicode.IsControl) &&
		!strings.Contains(name, "..") && !strings.Contains(name, "@{")
}
