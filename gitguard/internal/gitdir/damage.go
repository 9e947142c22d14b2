package gitdir

import (
	"github.com/procsafe/procsafe/internal/disk"

	"bytes"
	"compress/zlib"
	"crypto/sha1"
	"crypto/sha256"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// A Kind says what is wrong with a file or directory.
type Kind string

// The kinds of damage. Git writes each of these files under another name and
// renames it, so only a power loss or a kill leaves one like this.
const (
	BadIndex     Kind = "the index is empty or cut short"
	BadHead      Kind = "HEAD is empty or names nothing"
	StubHead     Kind = "a clone ended before it had set up its refs"
	BadRef       Kind = "the ref is empty or names nothing"
	BadObject    Kind = "the object file is empty or cut short"
	HalfWorktree Kind = "the work tree entry is half-made"
)

// PlaceholderHead is what the file HEAD holds when reftables hold the real
// one, and in a clone that has no refs yet.
const PlaceholderHead = "ref: refs/heads/.invalid"

// HasRefsElsewhere reports whether the refs are in reftables or in another
// directory. Git then makes refs/heads a file, to stop older versions.
func (l Layout) HasRefsElsewhere() bool {
	heads, err := os.Lstat(filepath.Join(l.Common, "refs", "heads"))
	return err == nil && heads.Mode().IsRegular() || err != nil && !disk.IsAbsent(err) || disk.Exists(filepath.Join(l.Common, "reftable"))
}

// Damage is something in a git directory that git cannot get past by itself.
type Damage struct {
	Kind Kind
	Path string
}

// A Depth says how much [FindDamage] reads.
type Depth int

// The depths, each of which reads more than the one before.
const (
	SkipIndex Depth = iota // the index is known to be whole
	BySize                 // loose refs and objects are judged by their sizes
	ReadAll
)

// FindDamage examines one work tree's git directory and its common directory.
func FindDamage(l Layout, depth Depth) ([]Damage, error) {
	finder := damageFinder{deep: depth == ReadAll}
	if depth > SkipIndex {
		finder.index(l.Git)
	}
	if head := filepath.Join(l.Git, "HEAD"); disk.Exists(head) && holdsNoRef(head) {
		finder.add(BadHead, head)
	} else if ReadLine(head) == PlaceholderHead && !l.HasRefsElsewhere() {
		finder.add(StubHead, head) // git init makes no ref store where it finds a HEAD
	}
	for _, dir := range finder.subdirs(l.Common) {
		switch filepath.Base(dir) {
		case "refs":
			finder.files(dir, finder.ref)
		case "objects":
			finder.objects(dir)
		case "worktrees":
			finder.worktrees(dir, l)
		}
	}
	return finder.found, finder.err
}

type damageFinder struct {
	walker
	deep  bool
	found []Damage
}

func (f *damageFinder) add(kind Kind, path string) {
	f.found = append(f.found, Damage{Kind: kind, Path: path})
}

// index checks the sum itself: git does not, and may crash on a cut index.
func (f *damageFinder) index(git string) {
	path := filepath.Join(git, "index")
	if info, err := os.Lstat(path); err != nil || !info.Mode().IsRegular() {
		return
	}
	if content, err := os.ReadFile(path); err == nil && failsChecksum(content) {
		f.add(BadIndex, path)
	}
}

// failsChecksum accepts a checksum of zeros, which index.skipHash writes.
func failsChecksum(content []byte) bool {
	if len(content) < sha256.Size {
		return true
	}
	short, long := len(content)-sha1.Size, len(content)-sha256.Size
	sum := [sha1.Size]byte(content[short:])
	skipped := sum == [sha1.Size]byte{} && bytes.HasPrefix(content, []byte("DIRC"))
	return !skipped && sum != sha1.Sum(content[:short]) && [sha256.Size]byte(content[long:]) != sha256.Sum256(content[:long])
}

func (f *damageFinder) ref(dir string, entry fs.DirEntry) {
	path := filepath.Join(dir, entry.Name())
	// With reftable, refs/heads is a file that holds a notice.
	if strings.HasSuffix(path, ".lock") || filepath.Base(dir) == "refs" && entry.Name() == "heads" {
		return
	}
	if isEmpty(entry) || f.deep && holdsNoRef(path) {
		f.add(BadRef, path)
	}
}

func (f *damageFinder) objects(objects string) {
	for _, dir := range f.subdirs(objects) {
		fanOut := filepath.Base(dir)
		for _, entry := range f.list(dir) {
			path := filepath.Join(dir, entry.Name())
			if fanOut == "pack" {
				f.pack(path, entry)
			} else if IsObjectID(fanOut+entry.Name()) && (isEmpty(entry) || f.deep && failsToInflate(path)) {
				f.add(BadObject, path)
			}
		}
	}
}

// pack reports both halves of a pack, since either is useless alone.
func (f *damageFinder) pack(path string, entry fs.DirEntry) {
	ext := filepath.Ext(path)
	if strings.HasPrefix(entry.Name(), "pack-") && (ext == ".pack" || ext == ".idx") && isEmpty(entry) {
		f.add(BadObject, strings.TrimSuffix(path, ext)+".idx")
		f.add(BadObject, strings.TrimSuffix(path, ext)+".pack")
	}
}

// failsToInflate is false for a file that cannot be read: that proves nothing.
func failsToInflate(path string) bool {
	if info, err := os.Lstat(path); err != nil || !info.Mode().IsRegular() {
		return false
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	content, err := zlib.NewReader(file)
	if err == nil {
		_, err = io.Copy(io.Discard, content)
	}
	var unreadable *fs.PathError
	return err != nil && !errors.As(err, &unreadable)
}

func (f *damageFinder) worktrees(dir string, own Layout) {
	for _, entry := range f.worktreeEntries(dir) {
		head := filepath.Join(entry, "HEAD")
		headless, connected := isBlank(head) || holdsNoRef(head), !isBlank(filepath.Join(entry, "commondir"))
		switch {
		case entry == own.Git || connected && !headless:
		case connected && disk.Exists(filepath.Join(entry, "index")) && (own.HasRefsElsewhere() || len(PastValues(entry, "HEAD", 1)) > 0):
			f.add(BadHead, head) // it was in use, and may hold staged edits
		case !LockedByUser(entry):
			f.add(HalfWorktree, entry)
		}
	}
}

// LockedByUser reports whether a work tree entry is protected by `git worktree
// lock`. While `git worktree add` makes one, it locks it as "initializing",
// and has yet to write an index.
func LockedByUser(entry string) bool {
	locked := filepath.Join(entry, "locked")
	reason := ReadLine(locked)
	beingMade := reason == "initializing" || reason == "" && !disk.Exists(filepath.Join(entry, "index"))
	return disk.Exists(locked) && !beingMade
}

// holdsNoRef reports whether path is a regular file that can be read, and
// names neither a ref nor an object.
func holdsNoRef(path string) bool {
	if info, err := os.Lstat(path); err != nil || !info.Mode().IsRegular() {
		return false
	}
	content, err := os.ReadFile(path)
	value := strings.TrimSpace(string(content))
	return err == nil && !strings.HasPrefix(value, "ref:") && !namesObject(value)
}

func namesObject(text string) bool {
	return IsObjectID(text) && strings.Trim(text, "0") != ""
}

func isBlank(path string) bool {
	info, err := os.Lstat(path)
	return errors.Is(err, fs.ErrNotExist) || err == nil && info.Size() == 0
}

func isEmpty(entry fs.DirEntry) bool {
	info, err := entry.Info()
	return err == nil && info.Mode().IsRegular() && info.Size() == 0
}

// PastValues returns up to limit objects that a ref has named, newest first,
// from its log in the git directory.
func PastValues(git, ref string, limit int) []string {
	log, _ := os.ReadFile(filepath.Join(git, "logs", ref)) // no log, no past
	lines := strings.Split(string(log), "\n")
	var objects []string
	for i := len(lines) - 1; i >= 0 && len(objects) < limit; i-- {
		if fields := strings.SplitN(lines[i], " ", 3); len(fields) == 3 && namesObject(fields[1]) {
			objects = append(objects, fields[1])
		}
	}
	return objects
}

// WorktreeHeads maps the entry of each linked work tree with a detached HEAD
// to the object that it names.
func WorktreeHeads(l Layout) map[string]string {
	heads := map[string]string{}
	for _, entry := range new(walker).worktreeEntries(filepath.Join(l.Common, "worktrees")) {
		if head := ReadLine(filepath.Join(entry, "HEAD")); IsObjectID(head) {
			heads[entry] = head
		}
	}
	return heads
}
