package checkout

import (
	"context"
	"os"
	"slices"
	"strings"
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
func (sc *scope) narrow(s situation, entries []gitdir.IndexEntry, found survey) index {
	if sc == nil {
		return indexOf(entries)
	}
	kept := index{}
	for _, staged := range entries {
		name := staged.Name
		_, wasIn := s.index[name]
		wasWritten := staged.Changed().After(sc.since)
		bearsOnOthers := staged.Mode == gitlinkMode || name == ".gitmodules" || isStyleFile(name)
		needsReset := s.Mode >= Discard &&
			(found.differing[name] || staged.Unmerged || staged.AssumeUnchanged || staged.Skipped == s.sparse.cone.holds(name))
		if sc.changes(name) || wasIn || wasWritten || bearsOnOthers || needsReset {
			kept[name] = staged
		}
	}
	return kept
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
