package checkout

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/procsafe/procsafe/gitguard/internal/gitdir"
)

// rollBack returns what an unfinished checkout wrote to the state of HEAD, and
// leaves every edit as it is. The next checkout then finds only real edits. It
// also rebuilds a missing index. It returns HEAD's commit, or "".
func rollBack(ctx context.Context, t Tree) (head string, err error) {
	begun, unfinished := t.Progress.Checkouts[t.Name]
	hasIndex, err := gitdir.HasIndex(t.Git)
	if err != nil {
		return "", err
	}
	if unfinished || !hasIndex { // a git that has outlived its runner may still be writing
		if err := t.Guard.AwaitCheckouts(ctx, t.Git); err != nil {
			return "", err
		}
	}
	if head, err = t.commitOf(ctx, "HEAD"); err != nil {
		return "", err
	}
	if !unfinished && (hasIndex || head == "") {
		return head, t.Progress.finish(t)
	}
	if !unfinished { // a clone that was killed, or a power loss, may have cut any file short
		begun = Unfinished{To: head}
	}
	if !hasIndex {
		begun.AnyFile = true
		if err := t.Progress.begin(t, begun); err != nil {
			return "", err
		}
	}
	changes, err := reachableBy(ctx, t, head, begun)
	if err == nil {
		err = removeWritten(ctx, t, changes, begun, head == begun.To)
	}
	if err == nil {
		err = restore(ctx, t, changes, hasIndex)
	}
	if err == nil {
		err = Flush(ctx, t)
	}
	if err != nil {
		return "", err
	}
	if len(changes) > 0 {
		t.logRepair(ctx, t.Dir, "a checkout was interrupted, or its index was lost")
	}
	return head, t.Progress.finish(t)
}

// reachableBy returns the paths that the checkout may have written.
func reachableBy(ctx context.Context, t Tree, head string, begun Unfinished) ([]change, error) {
	other := begun.To
	if head == begun.To {
		other = begun.From
	}
	inHead, err := listCommit(ctx, t, head)
	if err != nil {
		return nil, err
	}
	inOther, err := listIfFetched(ctx, t, other)
	if err != nil {
		return nil, err
	}
	before := inHead
	if t.Mode == Keep && head != "" && head != begun.From && head != begun.To {
		// Someone has moved HEAD since, and git has carried the damage along.
		if before, err = listIfFetched(ctx, t, begun.From); err != nil {
			return nil, err
		}
	}
	all := maps.Clone(inHead)
	maps.Copy(all, inOther)
	var changes []change
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if before[name] != inOther[name] || begun.reachesAnyFile() {
			changes = append(changes, change{path: name, head: inHead[name], other: inOther[name]})
		}
	}
	return changes, nil
}

// listIfFetched lists nothing for a commit that is missing. A submodule may have
// been cut off in its fetch, before it wrote any file.
func listIfFetched(ctx context.Context, t Tree, commit string) (map[string]entry, error) {
	if commit != "" {
		if whole, err := hasCommit(ctx, t, commit, 1); err != nil {
			return nil, err
		} else if !whole {
			commit = ""
		}
	}
	return listCommit(ctx, t, commit)
}

// restore points the index back at HEAD and writes the files that are missing.
func restore(ctx context.Context, t Tree, changes []change, hasIndex bool) error {
	index, err := listIndex(ctx, t)
	if err != nil {
		return err
	}
	var removals, updates strings.Builder
	for _, c := range changes {
		if c.head == (entry{}) {
			if err := removeEmptyDirectories(t, c.path); err != nil {
				return err
			}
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
	if _, err = t.feed(ctx, removals.String()+updates.String(), "update-index", "-z", "--index-info"); err != nil {
		return err
	}
	flags, err := listFlags(ctx, t)
	if err != nil {
		return err
	}
	for _, file := range flags {
		if file.skipped {
			delete(index, file.path)
		}
	}
	var missing []string
	for _, c := range changes {
		if c.head != (entry{}) && index[c.path] == c.head {
			if vacant, err := isVacant(t, c.path); err != nil {
				return err
			} else if vacant {
				missing = append(missing, c.path)
			}
		}
	}
	_, err = t.feed(ctx, joinZ(missing), "checkout-index", "-z", "--index", "--stdin")
	return err
}
