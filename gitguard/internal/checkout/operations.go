package checkout

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/internal/gitfail"
)

// The operations that git can be in the middle of. A checkout ends those that have no directory.
var operations = []struct{ marker, name string }{
	{"rebase-merge", "rebase"}, {"rebase-apply", "rebase or git am"}, {"sequencer", "cherry-pick or revert"},
	{"MERGE_HEAD", "merge"}, {"CHERRY_PICK_HEAD", "cherry-pick"}, {"REVERT_HEAD", "revert"},
}

// endOperations refuses an unfinished rebase and its like, or ends it if the mode gives it up.
func endOperations(ctx context.Context, t Tree) error {
	for _, operation := range operations {
		path := filepath.Join(t.Git, operation.marker)
		present, err := disk.Present(path)
		// With reftable two of the markers are refs. No operation can have begun while the index was ours.
		isRef := operation.marker == "CHERRY_PICK_HEAD" || operation.marker == "REVERT_HEAD"
		if !present && err == nil && isRef && t.Mode == Keep && t.HasRefsElsewhere() && !t.isUntouched() {
			var commit string
			commit, err = t.commitOf(ctx, operation.marker)
			present = commit != ""
		}
		switch {
		case !present:
		case t.Mode == Keep:
			err = fmt.Errorf("a %s is in progress in %s: finish or abort it, since %w", operation.name, t.Dir, gitfail.LocalChanges)
		default:
			if err = t.Guard.AwaitCheckouts(ctx, t.Git); err == nil {
				err = t.discard(ctx, t.Git, path, "a "+operation.name+" was in progress")
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// isInOperation reports a rebase or its like in any work tree. Only its own files may name its autostash.
func (t Tree) isInOperation() bool {
	for _, operation := range operations {
		for _, pattern := range []string{"", "worktrees/*/"} {
			if found, _ := fs.Glob(os.DirFS(t.Common), pattern+operation.marker); len(found) > 0 { // the pattern is valid
				return true
			}
		}
	}
	return false
}
