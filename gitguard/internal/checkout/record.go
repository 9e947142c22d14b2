package checkout

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/procsafe/procsafe/gitguard/internal/gitdir"
	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/internal/shelf"
)

const recordName = "procsafe.synced"

// A record is what the Syncs of a tree remember. Each part holds only while the files that it stamps are
// untouched, so losing it, or an earlier release's ignoring it, costs time and no more.
type record struct {
	Version int    `json:"version"`
	Setup   string `json:"setup,omitempty"` // see [Tree.setupDigest]
	Style   string `json:"style,omitempty"` // in which the files were written

	// HasOldStyle means that a file was left in an earlier style, since it may hold more than git has.
	HasOldStyle bool `json:"hasOldStyle,omitempty"`
	// Doubted begins the time in which another git has staged files, or untracked attributes have shaped them. Such a
	// file can pass for the commit's with other line endings, so the next Sync with Force writes it again.
	Doubted time.Time `json:"doubted,omitzero"`

	Visits   []visit           `json:"visits,omitempty"`   // the newest last
	Placed   []placement       `json:"placed,omitempty"`   // likewise
	Followed map[string]string `json:"followed,omitempty"` // see [Tree.noteFollowed]
	Settled  *settled          `json:"settled,omitempty"`

	staged  listing               // the index after this Sync's checkout
	flushed map[string]disk.Stamp // by [flushObjects]
}

// settled is how the last Sync that succeeded left the tree.
type settled struct {
	Commit string `json:"commit"`
	Index  string `json:"index"` // a stamp
	Refs   string `json:"refs"`  // stamps, from before HEAD was verified: another git can move it at any time
	Exact  bool   `json:"exact"` // the index has the commit and nothing else

	// These are set once the submodules are done too.
	Goal       string        `json:"goal,omitempty"` // what the caller asked for, and the remote answered
	Objects    string        `json:"objects,omitempty"`
	Inputs     string        `json:"inputs,omitempty"` // see [styleInputs]
	Files      []string      `json:"files,omitempty"`
	Submodules []settledPart `json:"submodules,omitempty"`
}

type settledPart struct {
	Path   string `json:"path"`
	Commit string `json:"commit"`
}

// Open returns the tree with its record.
func Open(t Tree) (Tree, error) {
	stored, _, err := disk.ReadRecord[record](filepath.Join(t.Git, recordName), recordVersion)
	if stored.Settled != nil && !gitdir.IsObjectID(stored.Settled.Commit) { // it becomes an argument
		stored.Settled = nil
	}
	t.record = &stored
	return t, err
}

func (t Tree) saveRecord() {
	t.record.Version = recordVersion
	saveHint(filepath.Join(t.Git, recordName), t.record)
}

// saveHint is for a record whose loss only costs time. Like git's own files, it is for all who use the repository.
func saveHint[T record | upkeep](path string, hint *T) {
	content, _ := json.Marshal(hint) // only strings, numbers, and times of this era
	_ = disk.ReplaceUnflushed(path, append(content, '\n'), 0o666)
}

// noteCheckout takes the index that a verified checkout has left.
func (t Tree) noteCheckout(s situation, staged index, now settled) {
	r := t.record
	r.Style, r.staged = t.style.of(s.target), staged.listing()
	if now.Exact = maps.Equal(r.staged, s.target); r.Settled != nil {
		now.Submodules = r.Settled.Submodules
	}
	if r.Settled = &now; t.Mode == Force {
		r.Doubted = time.Time{}
	}
	r.HasOldStyle = r.HasOldStyle && t.Mode == Keep
	if s.restyled { // a submodule can still fail the Sync
		t.saveRecord()
	}
	// As with git, the commit's .gitmodules stands in for one that was taken out of the index.
	r.staged[".gitmodules"] = cmp.Or(r.staged[".gitmodules"], s.target[".gitmodules"])
}

// Settle records a tree that has been verified, with its submodules, for [FindSettled].
func Settle(t Tree, url, goal string, submodules []Submodule) {
	if s := t.record.Settled; s != nil {
		s.Goal, s.Objects = shelf.Digest(goal), t.objectsStamp()
		s.Inputs, s.Files, s.Submodules = styleInputs(t.Env, t.style.files), t.style.files, nil
		for _, sub := range submodules {
			s.Submodules = append(s.Submodules, settledPart{sub.place, sub.Commit})
		}
		t.record.Setup = t.setupDigest(url)
		t.saveRecord()
	}
}

// headOf returns HEAD's commit, or "".
func headOf(ctx context.Context, t Tree) (string, error) {
	if s := t.record.Settled; s != nil && s.Refs == t.refsStamp() && s.Objects == t.objectsStamp() {
		return s.Commit, nil
	}
	return t.commitOf(ctx, "HEAD")
}

// WorkStamp changes when a git commits, stages, resets or moves the branch, and not when it fetches.
func WorkStamp(t Tree, branch string) string {
	paths := []string{filepath.Join(t.Common, "refs", "heads", branch)}
	for _, name := range []string{"index", "HEAD", "logs/HEAD", "ORIG_HEAD", "COMMIT_EDITMSG"} {
		paths = append(paths, filepath.Join(t.Git, name))
	}
	return stampsOf(paths...)
}

// isUntouched reports whether no git has written the index since the last Sync.
func (t Tree) isUntouched() bool {
	return t.record.Settled != nil && t.record.Settled.Index == stampsOf(filepath.Join(t.Git, "index"))
}

func (t Tree) hasDoubts() bool { return t.Mode == Force && !t.record.Doubted.IsZero() }

// IsSetUp reports whether origin is known to be the URL, with that login.
func IsSetUp(t Tree, url string, login Login) bool {
	return t.record.Setup == t.setupDigest(url) && login == StoredLogin(t.Common)
}

// FindFetched returns the commit of the last Sync, if that had the same goal and its refs and objects are
// untouched. Else it returns "".
func FindFetched(t Tree, goal string) string {
	if s := t.record.Settled; s != nil && s.Goal == shelf.Digest(goal) && s.Refs == t.refsStamp() && s.Objects == t.objectsStamp() {
		return s.Commit
	}
	return ""
}

// FindSettled is [FindFetched] if another Sync would find nothing to do here or in a submodule. It starts
// no git, and writes nothing.
func FindSettled(t Tree, goal string, cone Cone) string {
	isStopped := t.Progress != nil && (len(t.Progress.stoppedIn(t)) > 0 || len(t.Progress.Checkouts)+len(t.Progress.Incomplete) > 0)
	if s := t.record.Settled; s != nil && s.Goal == shelf.Digest(goal) && !isStopped && isSettled(t, cone) {
		return s.Commit
	}
	return ""
}

func isSettled(t Tree, cone Cone) bool {
	s := t.record.Settled
	if !t.isUntouched() || s.Refs != t.refsStamp() || s.Objects != t.objectsStamp() || s.Inputs != styleInputs(t.Env, s.Files) {
		return false
	}
	for _, name := range []string{ProgressName, rebuiltDirectory} {
		if disk.Exists(filepath.Join(t.Git, name)) {
			return false
		}
	}
	for _, operation := range operations {
		if disk.Exists(filepath.Join(t.Git, operation.marker)) {
			return false
		}
	}
	stopped, err := readCommands(t.Git)
	damage, damageErr := gitdir.FindDamage(t.Layout, gitdir.SkipIndex)
	if len(stopped)+len(damage) > 0 || err != nil || damageErr != nil || t.Mode >= Discard && !isPristine(t, cone) {
		return false
	}
	return !slices.ContainsFunc(s.Submodules, func(part settledPart) bool {
		layout, err := gitdir.Resolve(filepath.Join(t.Dir, part.Path))
		sub, openErr := Open(t.below(part.Path, layout))
		return err != nil || openErr != nil || !isSettled(sub, nil) || sub.record.Settled.Commit != part.Commit
	})
}

// isPristine reports whether the mode would find nothing to discard.
func isPristine(t Tree, cone Cone) bool {
	path := filepath.Join(t.Git, "index")
	entries, err := gitdir.ReadIndex(path, len(t.record.Settled.Commit))
	sparse, sparseErr := planSparseness(t, cone)
	if err != nil || sparseErr != nil || !t.record.Settled.Exact || sparse.changes || t.hasDoubts() || t.mayMendStyle() {
		return false
	}
	s := situation{Tree: t, files: viewOf(t), sparse: sparse}
	s.indexStamp, _ = disk.Lstat(path) // without it, every file must change
	unchanged, found := &scope{since: s.indexStamp.Modified}, takeSurvey(t, entries)
	s.index = unchanged.narrow(s, entries, found)
	s.head, s.target = unchanged.listings(s.index)
	for name := range s.index {
		if s.mustChange(name) {
			return false
		}
	}
	return s.files.err == nil && len(found.untracked) == 0
}

// refsStamp changes when HEAD, its branch, a tag, a tracking ref or the sparse patterns do.
func (t Tree) refsStamp() string {
	head := filepath.Join(t.Git, "HEAD")
	paths := []string{head, t.patternFile(), filepath.Join(t.Git, "reftable", "tables.list")}
	for _, name := range []string{strings.TrimPrefix(gitdir.ReadLine(head), "ref: "), "packed-refs", "reftable/tables.list", "shallow"} {
		paths = append(paths, filepath.Join(t.Common, name))
	}
	for _, top := range []string{"tags", "remotes"} {
		_ = filepath.WalkDir(filepath.Join(t.Common, "refs", top), func(path string, entry fs.DirEntry, err error) error { // it fails on nothing
			if err == nil && entry.IsDir() {
				paths = append(paths, path)
			}
			return nil
		})
	}
	return stampsOf(paths...)
}

// objectsStamp changes when an object comes or goes, or a pack is written to.
func (t Tree) objectsStamp() string {
	var paths []string
	for _, dir := range []string{filepath.Join(t.Common, "objects"), filepath.Join(t.Common, "objects", "pack")} {
		entries, _ := os.ReadDir(dir) // then it has changed
		for _, entry := range entries {
			paths = append(paths, filepath.Join(dir, entry.Name()))
		}
	}
	return stampsOf(paths...)
}

func stampsOf(paths ...string) string {
	var parts []string
	for _, path := range paths {
		stamp, _ := disk.Lstat(path)        // an absent file has the zero stamp
		if stamp.Mode&os.ModeSymlink != 0 { // as a config file often is
			stamp, _ = disk.Lstat(disk.RealPath(path))
		}
		parts = append(parts, stampText(stamp))
	}
	return shelf.Digest(parts...)
}

func stampText(stamp disk.Stamp) string {
	return fmt.Sprint(stamp.Inode, stamp.Size, stamp.Modified.UnixNano(), stamp.Changed.UnixNano())
}
