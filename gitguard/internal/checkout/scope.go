package checkout

import (
	"context"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/procsafe/procsafe/gitguard/internal/gitdir"
)

// A scope is the paths that a checkout has to think about. Most commits change a few files of many, and
// listing and comparing the others would cost more than git's own work.
//
// A path may be left out only if both commits have it as the index does, and the mode has nothing to undo
// there. The plan and the verification would then pass over it anyway. A nil scope is every path.
type scope struct {
	target listing // where it differs from HEAD; the zero entry for a path that it drops

	before []gitdir.IndexEntry // the whole index, which is HEAD's tree
	since  time.Time           // when that was written
}

// scopeOf needs an index that has head's tree and nothing else.
func scopeOf(ctx context.Context, s situation, entries []gitdir.IndexEntry, head, commit string) (*scope, error) {
	sc := &scope{target: listing{}, before: entries, since: s.indexStamp.Modified}
	if head == commit {
		return sc, nil
	}
	out, err := s.run(ctx, Call{
		Args: []string{"diff-tree", "-r", "-z", "--no-renames", "--no-abbrev", "--ignore-submodules=none", head, commit, "--"},
		Env:  []string{"GIT_INDEX_FILE=" + s.Git + string(os.PathSeparator) + "procsafe.none"}, // it would read the whole index
	})
	for change := range slices.Chunk(splitZ(out), 2) {
		// ":100644 100755 OLD NEW M", and then the path
		if fields := strings.Fields(strings.TrimPrefix(change[0], ":")); len(fields) == 5 && len(change) == 2 {
			sc.target[change[1]] = versionOf(fields[1], fields[3])
		}
	}
	return sc, err
}

func versionOf(mode, object string) entry {
	if mode == "000000" {
		return entry{}
	}
	return entry{mode, object}
}

func (sc *scope) changes(name string) bool {
	_, differs := sc.target[name]
	return differs
}

// narrow returns the entries that are in the scope, or were before.
func (sc *scope) narrow(s situation, entries []gitdir.IndexEntry) index {
	if sc == nil {
		return indexOf(entries)
	}
	kept := index{}
	var mu sync.Mutex
	var workers sync.WaitGroup
	for part := range slices.Chunk(entries, max(1000, len(entries)/runtime.GOMAXPROCS(0)+1)) {
		workers.Go(func() {
			files := viewOf(s.Tree)
			for _, staged := range part {
				if _, wasIn := s.index[staged.Name]; wasIn || sc.holds(s, files, staged) {
					mu.Lock()
					kept[staged.Name] = staged
					mu.Unlock()
				}
			}
		})
	}
	workers.Wait()
	return kept
}

func (sc *scope) holds(s situation, files *view, staged gitdir.IndexEntry) bool {
	name := staged.Name
	bearsOnOthers := staged.Mode == gitlinkMode || name == ".gitmodules" || isStyleFile(name)
	switch {
	case sc.changes(name) || bearsOnOthers || staged.Changed().After(sc.since): // git has written that one
		return true
	case s.Mode == Keep:
		return false
	case staged.Unmerged || staged.AssumeUnchanged || staged.Skipped == s.sparse.cone.holds(name):
		return true
	}
	file, exists := files.stat(name)
	if staged.Skipped {
		return exists || files.err != nil
	}
	return !exists || !staged.Describes(file)
}

// listings returns what the two commits have in the scope.
func (sc *scope) listings(staged index) (head, target listing) {
	head, target = staged.listing(), staged.listing()
	for name, file := range sc.target {
		if target[name] = file; file == (entry{}) {
			delete(target, name)
		}
	}
	return head, target
}

// leftTheRest reports whether the index is still as it was in all the paths that the commits have alike. A hook
// can stage anything.
func (sc *scope) leftTheRest(after []gitdir.IndexEntry) bool {
	before := sc.before
	for len(before)+len(after) > 0 {
		switch {
		case len(before) > 0 && len(after) > 0 && before[0].SameVersion(after[0]):
			before, after = before[1:], after[1:]
		case len(before) > 0 && sc.changes(before[0].Name):
			before = before[1:]
		case len(after) > 0 && sc.changes(after[0].Name):
			after = after[1:]
		default:
			return false
		}
	}
	return true
}
