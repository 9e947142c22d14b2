package gitguard

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/procsafe/procsafe/gitguard/internal/filestamp"
	"github.com/procsafe/procsafe/gitguard/internal/gitdir"
)

const (
	symlinkMode = "120000"
	gitlinkMode = "160000"

	// A write that is cut off by a kill or a full disk ends on a block boundary.
	smallestBlock = 1024
)

// An entry is one path in a commit or the index. The zero entry is an absent path.
type entry struct{ mode, object string }

func (e entry) isFile() bool { return e.mode != "" && e.mode != gitlinkMode }

// A change is a path that an interrupted checkout may have reached.
type change struct {
	path        string
	head, other entry
}

// rollBack returns what an interrupted checkout wrote to the state of head,
// and leaves every edit as it is. The next checkout then finds only real edits.
// It also rebuilds a missing index.
func (s *syncer) rollBack(ctx context.Context, t tree, head string) error {
	begun, interrupted := s.progress.Checkouts[t.name]
	hasIndex := gitdir.Exists(filepath.Join(t.Git, "index"))
	if interrupted && begun.From != "" && head != begun.From && head != begun.To {
		interrupted = false // someone has moved on since
	}
	if !interrupted {
		if hasIndex || head == "" {
			return s.progress.finishCheckouts(t)
		}
		begun = checkout{To: head, Since: time.Now().UTC()}
	}
	if !hasIndex {
		begun.From = ""
		s.progress.Checkouts[t.name] = begun
		if err := s.progress.save(); err != nil {
			return err
		}
	}
	// A git that has outlived its runner may still be writing.
	if err := s.alone(ctx, func() error { return nil }); err != nil {
		return err
	}
	head, err := s.commitOf(ctx, t, "HEAD")
	if err != nil {
		return err
	}
	changes, err := s.changesOf(ctx, t, head, begun)
	if err == nil {
		err = s.removeWritten(ctx, t, changes, begun.Since)
	}
	if err == nil {
		err = s.restore(ctx, t, changes, hasIndex)
	}
	if err != nil {
		return err
	}
	s.logRepair(ctx, t.dir, "a checkout was interrupted, or its index was lost")
	return s.progress.finishCheckouts(t)
}

func (s *syncer) changesOf(ctx context.Context, t tree, head string, begun checkout) ([]change, error) {
	other := begun.To
	if head == begun.To {
		other = begun.From
	}
	// A submodule may have been cut off before it had fetched the commit.
	if other != "" {
		var err error
		if other, err = s.commitOf(ctx, t, other); err != nil {
			return nil, err
		}
	}
	inHead, err := s.listCommit(ctx, t, head)
	if err != nil {
		return nil, err
	}
	inOther, err := s.listCommit(ctx, t, other)
	if err != nil {
		return nil, err
	}
	all := maps.Clone(inHead)
	maps.Copy(all, inOther)
	var changes []change
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if inHead[name] != inOther[name] || begun.From == "" {
			changes = append(changes, change{path: name, head: inHead[name], other: inOther[name]})
		}
	}
	return changes, nil
}

func (s *syncer) listCommit(ctx context.Context, t tree, commit string) (map[string]entry, error) {
	if commit == "" {
		return map[string]entry{}, nil
	}
	out, err := s.in(ctx, t, "ls-tree", "-r", "-z", commit)
	return parseEntries(out, 2), err
}

func (s *syncer) listIndex(ctx context.Context, t tree) (map[string]entry, error) {
	out, err := s.in(ctx, t, "ls-files", "--stage", "-z")
	return parseEntries(out, 1), err
}

// parseEntries reads records of three fields, a tab and a path.
func parseEntries(out string, objectField int) map[string]entry {
	entries := map[string]entry{}
	for _, record := range splitZ(out) {
		about, name, _ := strings.Cut(record, "\t")
		if fields := strings.Fields(about); len(fields) == 3 {
			entries[name] = entry{mode: fields[0], object: fields[objectField]}
		}
	}
	return entries
}

// A touched file is one that has changed since the checkout began.
type touched struct {
	change
	stamp   filestamp.Stamp
	symlink bool
}

// removeWritten removes each file that the checkout wrote, wholly or in part.
func (s *syncer) removeWritten(ctx context.Context, t tree, changes []change, since time.Time) error {
	var files []touched
	var regular strings.Builder
	for _, c := range changes {
		info, full, ok := lstatInTree(t, c.path)
		if !ok || !info.Mode().IsRegular() && info.Mode()&fs.ModeSymlink == 0 {
			continue
		}
		if stamp, err := filestamp.Of(full); err == nil && !stamp.Changed.Before(since.Truncate(resolutionOf(stamp))) {
			files = append(files, touched{change: c, stamp: stamp, symlink: !info.Mode().IsRegular()})
			if info.Mode().IsRegular() {
				regular.WriteString(quotePath(c.path) + "\n")
			}
		}
	}
	out, err := s.feed(ctx, t, regular.String(), "hash-object", "--stdin-paths")
	if err != nil {
		return err
	}
	hashes := strings.Fields(out)
	for _, file := range files {
		var hash string
		if !file.symlink && len(hashes) > 0 {
			hash, hashes = hashes[0], hashes[1:]
		}
		written, err := s.wasWritten(ctx, t, file, hash)
		if err == nil && written {
			err = removeUnchanged(t, file)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func resolutionOf(stamp filestamp.Stamp) time.Duration {
	if stamp.Changed.Nanosecond() == 0 {
		return time.Second
	}
	return 0
}

// wasWritten reports whether the file is one of its two versions, or a part.
// Removing it then loses nothing that git does not have.
func (s *syncer) wasWritten(ctx context.Context, t tree, file touched, hash string) (bool, error) {
	versions := slices.DeleteFunc([]entry{file.other, file.head}, func(version entry) bool {
		return !version.isFile() || file.symlink && version.mode != symlinkMode
	})
	if slices.ContainsFunc(versions, func(version entry) bool { return version.object == hash }) {
		// One that is as HEAD has it stays, with whatever mode it was given.
		return hash != file.head.object || file.other.object == hash && file.other.mode != file.head.mode, nil
	}
	full := filepath.Join(t.dir, file.path)
	content, err := os.Readlink(full)
	if !file.symlink {
		var raw []byte
		raw, err = os.ReadFile(full)
		content = string(raw)
	}
	if err != nil {
		return false, err
	}
	for _, version := range versions {
		if !file.symlink && content == "" {
			return true, nil
		}
		form := []string{"--filters", "--path=" + file.path}
		if version.mode == symlinkMode {
			form = []string{"blob"}
		}
		whole, err := s.feed(ctx, t, "", slices.Concat([]string{"cat-file"}, form, []string{version.object})...)
		if err != nil {
			return false, err
		}
		if content == whole || len(content)%smallestBlock == 0 && strings.HasPrefix(whole, content) {
			return true, nil
		}
	}
	return false, nil
}

func removeUnchanged(t tree, file touched) error {
	full := filepath.Join(t.dir, file.path)
	if stamp, err := filestamp.Of(full); err != nil || !stamp.Same(file.stamp) {
		return nil // an edit after all
	}
	return removeBelow(t.dir, full, (*os.Root).Remove)
}

// restore points the index back at HEAD and writes the files that are missing.
func (s *syncer) restore(ctx context.Context, t tree, changes []change, hasIndex bool) error {
	index, err := s.listIndex(ctx, t)
	if err != nil {
		return err
	}
	var removals, updates, missing strings.Builder
	for _, c := range changes {
		if c.head == (entry{}) {
			removeEmptyDirectories(t, c.path)
		}
		staged := index[c.path]
		switch {
		case staged == c.head || staged != c.other && hasIndex: // in order, or a staged edit
		case c.head == entry{}:
			fmt.Fprintf(&removals, "0 %s\t%s\x00", strings.Repeat("0", len(staged.object)), c.path)
		default:
			fmt.Fprintf(&updates, "%s %s\t%s\x00", c.head.mode, c.head.object, c.path)
			index[c.path] = c.head
		}
	}
	for _, c := range changes {
		if c.head != (entry{}) && index[c.path] == c.head && isVacant(t, c.path) {
			missing.WriteString(c.path + "\x00")
		}
	}
	if _, err = s.feed(ctx, t, removals.String()+updates.String(), "update-index", "-z", "--index-info"); err == nil {
		_, err = s.feed(ctx, t, missing.String(), "checkout-index", "-z", "--index", "--stdin")
	}
	return err
}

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

// quotePath quotes as git unquotes, for a command that has no -z.
func quotePath(name string) string {
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`, "\r", `\r`).Replace(name) + `"`
}
