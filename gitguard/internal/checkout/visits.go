package checkout

import (
	"cmp"
	"context"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/procsafe/procsafe/gitguard/internal/gitdir"
	"github.com/procsafe/procsafe/internal/disk"
)

const (
	recentRefs = ownRefs + "recent/"
	// worktreeRefs has those of each linked work tree, which numbers its visits by itself.
	worktreeRefs = ownRefs + "worktrees/"

	// maxVisits is how many revisions a checkout keeps. A ref for each tells the remote what is here already, so
	// that going back and forth between them fetches nothing twice.
	maxVisits = 32
)

// A visit is a revision that was fetched, and the refs that were made for it.
type visit struct {
	Name     string `json:"name"`
	Number   int    `json:"number"` // below recentRefs
	Commit   string `json:"commit,omitempty"`
	Upstream string `json:"upstream,omitempty"` // the remote's branch, which has a tracking ref
}

// A placement is where a Sync has left a local branch. Anywhere else, that is a person's.
type placement struct {
	Branch string `json:"branch"`
	Commit string `json:"commit"`
}

// visit makes a revision the newest, and returns its ref. base is the commit that it will be merged into, or "".
func (t Tree) visit(rev Revision, remote Remote, base string) string {
	r := t.record
	next := visit{Name: rev.Name}
	if remote.Retain {
		next.Name = strings.Join([]string{rev.Name, rev.Object, base}, " ")
	}
	if at := slices.IndexFunc(r.Visits, func(v visit) bool { return v.Name == next.Name }); at >= 0 {
		next = r.Visits[at]
		r.Visits = slices.Delete(r.Visits, at, at+1)
	} else {
		for slices.ContainsFunc(r.Visits, func(v visit) bool { return v.Number == next.Number }) {
			next.Number++
		}
	}
	if remote.Fork == "" {
		next.Upstream = rev.Branch()
	}
	r.Visits = append(r.Visits, next)
	return next.ref(t)
}

func (v visit) ref(t Tree) string {
	if t.Git != t.Common {
		return worktreeRefs + filepath.Base(t.Git) + "/" + strconv.Itoa(v.Number)
	}
	return recentRefs + strconv.Itoa(v.Number)
}

func forgetGoneWorktrees(ctx context.Context, t Tree) error {
	refs, err := listRefs(ctx, t, worktreeRefs)
	var deletions []string
	for name := range refs {
		if !disk.Exists(filepath.Join(t.Common, "worktrees", path.Dir(name))) {
			deletions = append(deletions, "delete "+worktreeRefs+name)
		}
	}
	return cmp.Or(err, updateRefs(ctx, t, deletions))
}

func (t Tree) endVisit(ctx context.Context, commit string) error {
	t.record.Visits[len(t.record.Visits)-1].Commit = commit
	defer t.saveRecord()
	return t.forgetVisits(ctx, maxVisits, false)
}

// forgetVisits deletes the refs of all but the newest. The next visit overwrites a recent ref, so unless the
// history is to go at once, that needs no git.
func (t Tree) forgetVisits(ctx context.Context, newest int, atOnce bool) error {
	old := t.record.Visits[:max(0, len(t.record.Visits)-newest)]
	kept := t.record.Visits[len(old):]
	var deletions, upstreams []string
	for _, v := range old {
		if atOnce {
			deletions = append(deletions, "delete "+v.ref(t))
		}
		if v.Upstream != "" && gitdir.IsRefName(v.Upstream) && !slices.ContainsFunc(kept, func(k visit) bool { return k.Upstream == v.Upstream }) {
			upstreams = append(upstreams, "origin/"+v.Upstream)
		}
	}
	if len(upstreams) > 0 { // it passes over one that has gone, where git update-ref fails if a has become a/b
		_, _ = t.git(ctx, append([]string{"branch", "--quiet", "-D", "--remotes", "--"}, upstreams...)...)
	}
	for ; len(t.record.Placed) > newest; t.record.Placed = t.record.Placed[1:] {
		if tip, _ := t.commitOf(ctx, "refs/heads/"+t.record.Placed[0].Branch); tip == t.record.Placed[0].Commit {
			_, _ = t.git(ctx, "branch", "--quiet", "-D", "--", t.record.Placed[0].Branch) // it refuses one that is checked out
		}
	}
	t.record.Visits = kept
	return updateRefs(ctx, t, deletions)
}

// isOwnCommit reports one that a Sync has fetched or made, and that is therefore nobody's work.
func (t Tree) isOwnCommit(commit string) bool {
	isLast := t.record.Settled != nil && t.record.Settled.Commit == commit
	return isLast || slices.ContainsFunc(t.record.Visits, func(v visit) bool { return v.Commit == commit }) ||
		slices.ContainsFunc(t.record.Placed, func(p placement) bool { return p.Commit == commit })
}
