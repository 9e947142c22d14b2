package checkout

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// SavedRefs hold commits that a Sync would have left to the garbage collector.
const SavedRefs = ownRefs + "saved/"

// SaveLocalCommits gives a ref to commits that only HEAD holds, or only a
// branch that the Sync is going to move. It comes before the fetch, which moves
// the refs that show a commit to be the remote's.
func SaveLocalCommits(ctx context.Context, t Tree, branch string) error {
	if t.Mode == Force {
		return nil
	}
	moved, err := branchesInTheWay(ctx, t, branch)
	if err != nil {
		return err
	}
	head, err := t.commitOf(ctx, "HEAD")
	if err != nil {
		return err
	}
	for _, commit := range slices.Compact(append(slices.Collect(maps.Values(moved)), head)) {
		if commit == "" {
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

// isHeld reports whether a ref leads to the commit, other than those branches.
func isHeld(ctx context.Context, t Tree, commit string, branches map[string]string) (bool, error) {
	for _, search := range [][]string{{"--points-at", commit, ownRefs}, {"--contains", commit}} { // the usual answer first
		out, err := t.git(ctx, append([]string{"for-each-ref", "--format=%(refname)"}, search...)...)
		if err != nil {
			return false, err
		}
		for holder := range strings.FieldsSeq(out) {
			if name, isBranch := strings.CutPrefix(holder, "refs/heads/"); !isBranch || branches[name] == "" {
				return true, nil
			}
		}
	}
	return false, nil
}

// branchesInTheWay returns the commits of the branch itself, and of those that
// cannot exist beside it, as a beside a/b.
func branchesInTheWay(ctx context.Context, t Tree, branch string) (map[string]string, error) {
	if branch == "" {
		return nil, nil
	}
	branches, err := listRefs(ctx, t, "refs/heads/")
	maps.DeleteFunc(branches, func(name, _ string) bool { return !clash(name, branch) })
	return branches, err
}

// AttachHead moves the branch to the commit at which HEAD is detached, and leaves HEAD on it.
func AttachHead(ctx context.Context, t Tree, branch, commit string) error {
	others, err := branchesInTheWay(ctx, t, branch)
	if err != nil {
		return err
	}
	for name := range others {
		if name != branch {
			if _, err := t.git(ctx, "branch", "--quiet", "-D", "--", name); err != nil {
				return err
			}
		}
	}
	// This ref shows the next Sync that no person has put the branch here.
	placed := fmt.Sprintf("%splaced/%x", ownRefs, sha256.Sum256([]byte(branch)))
	for _, args := range [][]string{
		{"update-ref", placed, commit},
		{"branch", "--quiet", "--force", "--no-track", "--", branch, commit}, // it refuses another work tree's branch
		{"symbolic-ref", "HEAD", "refs/heads/" + branch},
	} {
		if _, err := t.git(ctx, args...); err != nil {
			return err
		}
	}
	return nil
}
