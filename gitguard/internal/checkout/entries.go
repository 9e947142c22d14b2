package checkout

import (
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"errors"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/procsafe/procsafe/gitguard/internal/gitdir"
	"github.com/procsafe/procsafe/internal/gitfail"
)

const (
	fileMode, executableMode = "100644", "100755"
	symlinkMode, gitlinkMode = "120000", "160000"
)

// An entry is one path in a commit or the index. The zero entry is an absent path.
type entry struct{ mode, object string }

func (e entry) isFile() bool { return e.mode != "" && e.mode != gitlinkMode }

// A listing has the entries of a commit, by path.
type listing map[string]entry

// listCommit lists nothing for "".
func listCommit(ctx context.Context, t Tree, commit string) (listing, error) {
	files := listing{}
	if commit == "" {
		return files, nil
	}
	out, err := t.git(ctx, "ls-tree", "-r", "-z", "--full-tree", commit)
	for _, record := range splitZ(out) {
		about, name, _ := strings.Cut(record, "\t")
		if fields := strings.Fields(about); len(fields) == 3 {
			files[name] = entry{mode: fields[0], object: fields[2]}
		}
	}
	return files, err
}

// An index is git's, by path.
type index map[string]gitdir.IndexEntry

func indexOf(entries []gitdir.IndexEntry) index {
	byPath := make(index, len(entries))
	for _, staged := range entries {
		byPath[staged.Name] = staged
	}
	return byPath
}

func (i index) at(name string) entry { return entry{i[name].Mode, i[name].Object()} }

func (i index) listing() listing {
	files := make(listing, len(i))
	for name := range i {
		files[name] = i.at(name)
	}
	return files
}

// idLength is that of an object's id in hex.
func (t Tree) idLength() int {
	if t.config.last("extensions.objectformat") == "sha256" {
		return 2 * sha256.Size
	}
	return 2 * sha1.Size
}

// readIndex returns nil if there is none.
func readIndex(ctx context.Context, t Tree) ([]gitdir.IndexEntry, error) {
	entries, err := gitdir.ReadIndex(filepath.Join(t.Git, "index"), t.idLength())
	if errors.Is(err, gitdir.ErrUnknownForm) {
		if _, err := t.git(ctx, "update-index", "--force-write-index"); err != nil { // in the form of ownSettings
			return nil, err
		}
		if entries, err = gitdir.ReadIndex(filepath.Join(t.Git, "index"), t.idLength()); errors.Is(err, gitdir.ErrUnknownForm) {
			return nil, gitfail.Corrupt
		}
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return entries, err
}

// listRefs maps the refs below a prefix, without it, to their objects. It reads no object.
func listRefs(ctx context.Context, t Tree, prefix string) (map[string]string, error) {
	out, err := t.git(ctx, "for-each-ref", "--format=%(refname) %(objectname)", prefix)
	refs := map[string]string{}
	for line := range strings.Lines(out) {
		name, object, _ := strings.Cut(strings.TrimSpace(line), " ")
		refs[strings.TrimPrefix(name, prefix)] = object
	}
	return refs, err
}

// updateRefs carries out commands of git update-ref --stdin, if there are any.
func updateRefs(ctx context.Context, t Tree, commands []string) error {
	if len(commands) == 0 {
		return nil
	}
	_, err := t.feed(ctx, strings.Join(commands, "\n")+"\n", "update-ref", "--no-deref", "--stdin")
	return err
}

// clash reports whether two refs, or two paths, cannot both exist.
func clash(a, b string) bool { return a == b || isBelow(a, b) || isBelow(b, a) }

func isBelow(dir, name string) bool {
	return len(name) > len(dir) && name[len(dir)] == '/' && strings.HasPrefix(name, dir)
}
