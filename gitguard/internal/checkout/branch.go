package checkout

import (
	"cmp"
	"context"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/procsafe/procsafe/gitguard/internal/gitdir"
	"github.com/procsafe/procsafe/internal/disk"
)

// SavedRefs hold commits that a Sync would have left to the garbage collector.
const SavedRefs = ownRefs + "saved/"

// SecureHead returns HEAD's commit, or "". It gives a ref to commits that only HEAD holds, or only a
// branch that the Sync is going to move. It comes before the fetch, which moves
// the refs that show a commit to be the remote's.
func SecureHead(ctx context.Context, t Tree, branch string) (string, error) {
	head, err := headOf(ctx, t)
	if err != nil {
		return "", err
	}
	return head, saveLocalCommits(ctx, t, head, branch)
}

func saveLocalCommits(ctx context.Context, t Tree, head, branch string) error {
	if t.Mode == Force {
		return nil
	}
	moved, err := branchesInTheWay(ctx, t, head, branch)
	if err != nil {
		return err
	}
	for _, commit := range slices.Compact(append(slices.Collect(maps.Values(moved)), head)) {
		if commit == "" || t.isOwnCommit(commit) {
			continue
		}
		if held, err := isHeld(ctx, t, commit, moved); err != nil {
			return err
		} else if held {
			continue
		}
		if _, err := t.git(ctx, "update-ref", SavedRefs+commit, commit); err != nil {
			return err
		}
		t.Log.InfoContext(ctx, "saved commits that no ref held", "dir", t.Dir, "ref", SavedRefs+commit)
	}
	return nil
}

// isHeld reports whether a ref leads to the commit, other than those branches, and than a tag that the mode may delete.
func isHeld(ctx context.Context, t Tree, commit string, branches map[string]string) (bool, error) {
	for _, search := range [][]string{{"--points-at", commit, ownRefs}, {"--contains", commit}} { // the usual answer first
		out, err := t.git(ctx, append([]string{"for-each-ref", "--format=%(refname)"}, search...)...)
		if err != nil {
			return false, err
		}
		for holder := range strings.FieldsSeq(out) {
			name, isBranch := strings.CutPrefix(holder, "refs/heads/")
			mayGo := isBranch && branches[name] != "" || t.Mode == Discard && strings.HasPrefix(holder, "refs/tags/")
			if !mayGo {
				return true, nil
			}
		}
	}
	return false, nil
}

// branchesInTheWay returns the commits of the branch itself, and of those that
// cannot exist beside it, as a beside a/b.
func branchesInTheWay(ctx context.Context, t Tree, head, branch string) (map[string]string, error) {
	if branch == "" {
		return nil, nil
	} else if head != "" && gitdir.ReadLine(filepath.Join(t.Git, "HEAD")) == "ref: refs/heads/"+branch {
		return map[string]string{branch: head}, nil
	}
	branches, err := listRefs(ctx, t, "refs/heads/")
	maps.DeleteFunc(branches, func(name, _ string) bool { return !clash(name, branch) })
	return branches, err
}

// prepareBranch makes room for the branch that git checkout is about to move.
func prepareBranch(ctx context.Context, t Tree, head, branch string) error {
	others, err := branchesInTheWay(ctx, t, head, branch)
	for name := range others {
		if name != branch && err == nil {
			// HEAD may be on it.
			if _, err = t.git(ctx, "update-ref", "--no-deref", "HEAD", cmp.Or(head, others[name])); err == nil {
				_, err = t.git(ctx, "branch", "--quiet", "-D", "--", name)
			}
		}
	}
	// Before git 2.44, checkout -B takes a branch away from another work tree, and git branch refuses.
	isOwn := gitdir.ReadLine(filepath.Join(t.Git, "HEAD")) == "ref: refs/heads/"+branch || t.HasRefsElsewhere()
	if err == nil && others[branch] != "" && !isOwn && disk.Exists(filepath.Join(t.Common, "worktrees")) {
		_, err = t.git(ctx, "branch", "--quiet", "--force", "--no-track", "--", branch, others[branch])
	}
	return err
}

// Track has the branch follow the remote's, as after git clone --branch, and notes that a Sync has placed it.
func Track(ctx context.Context, t Tree, branch string, rev Revision, commit string) error {
	if branch != "" {
		others := slices.DeleteFunc(t.record.Placed, func(p placement) bool { return p.Branch == branch })
		t.record.Placed = append(others, placement{branch, commit})
	}
	if branch == "" || rev.Branch() == "" {
		return nil
	}
	// A shallow clone follows one branch. To name another would fail every fetch once that has gone.
	isFollowed := func(refspec string) bool {
		return strings.Contains(refspec, "refs/heads/*:") || strings.Contains(refspec, rev.Ref+":")
	}
	if !slices.ContainsFunc(t.config[fetchKey], isFollowed) {
		others := slices.DeleteFunc(slices.Clone(t.config[fetchKey]), func(refspec string) bool {
			return strings.Contains(refspec, ":refs/remotes/origin/") && strings.HasPrefix(strings.TrimPrefix(refspec, "+"), "refs/heads/")
		})
		if err := t.config.set(ctx, t, fetchKey, append(others, allBranches)...); err != nil {
			return err
		}
	}
	if err := t.config.set(ctx, t, "branch."+branch+".remote", "origin"); err != nil {
		return err
	}
	return t.config.set(ctx, t, "branch."+branch+".merge", rev.Ref)
}
