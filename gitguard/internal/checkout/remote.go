package checkout

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/procsafe/procsafe/gitguard/internal/gitdir"
	"github.com/procsafe/procsafe/internal/gitfail"
	"github.com/procsafe/procsafe/internal/gitmirror"
)

// A Remote says where to fetch from, and how much.
type Remote struct {
	URL   string // origin's
	Fork  string // a URL to fetch from in place of origin, or ""
	Depth int    // 0: all history

	NoBlobs bool             // leave files to be fetched when they are checked out
	NoTags  bool             // leave out the tags of the fetched history
	Retain  bool             // keep the commit, also once its name has moved on
	Mirrors *gitmirror.Store // or nil
}

// A Revision is a name, and what the remote says that it is. One that the remote does not list has no Ref, and
// may be a commit's id or the start of one.
type Revision struct {
	Name           string
	Ref            string // such as refs/heads/main, also for HEAD
	Object, Commit string // they differ for a tag
}

func (r Revision) isID() bool { return gitdir.IsObjectID(strings.ToLower(r.Name)) }

// Branch returns the remote's branch that the revision names, or "".
func (r Revision) Branch() string {
	if name, isBranch := strings.CutPrefix(r.Ref, "refs/heads/"); isBranch {
		return name
	}
	return ""
}

// An Offer is what the remote has said. The fetch asks for those very objects, so it cannot be misled by a
// ref that another fetch has moved, and an offer that has not changed needs none.
type Offer struct {
	Rev, Merge Revision
	Tags       map[string]string // by name; nil if the remote was not asked
}

// Look asks the remote about rev, and the fork or the remote about mergeRev, unless that is "". Whole ids need no question.
func Look(ctx context.Context, t Tree, rev, fork, mergeRev string) (o Offer, err error) {
	o.Rev.Name, o.Merge.Name = rev, mergeRev
	if fork == "" {
		o.Tags, err = resolve(ctx, t, "origin", &o.Rev, &o.Merge)
	} else if o.Tags, err = resolve(ctx, t, "origin", &o.Rev); err == nil {
		_, err = resolve(ctx, t.withLoginOfFork(), fork, &o.Merge)
	}
	return o, err
}

// withLoginOfFork lets the fork's own login win, where both are on one host.
func (t Tree) withLoginOfFork() Tree {
	t.Logins = slices.Clone(t.Logins)
	slices.Reverse(t.Logins)
	return t
}

func resolve(ctx context.Context, t Tree, source string, revs ...*Revision) (tags map[string]string, err error) {
	revs = slices.DeleteFunc(revs, func(rev *Revision) bool { return rev.Name == "" || rev.isID() })
	if len(revs) == 0 {
		return nil, nil
	}
	isUnknown := func(rev *Revision) bool { return rev.Ref == "" }
	mayBeElsewhere := func(rev *Revision) bool {
		isListed := strings.HasPrefix(rev.Name, "refs/heads/") || strings.HasPrefix(rev.Name, "refs/tags/")
		return strings.HasPrefix(rev.Name, "refs/") && !isListed || rev.Name == "HEAD"
	}
	// The server leaves out the other refs only if it is asked for branches and tags, and pull requests can be many.
	listings := [][]string{{"--heads", "--tags"}, {"--symref"}}
	if slices.ContainsFunc(revs, mayBeElsewhere) {
		listings = listings[1:]
	}
	for i := 0; i < len(listings) && slices.ContainsFunc(revs, isUnknown); i++ {
		refs, err := listRemote(ctx, t, source, listings[i]...)
		if err != nil {
			return nil, err
		}
		for _, rev := range revs {
			rev.findIn(refs)
		}
		tags = tagsIn(refs)
	}
	for _, rev := range revs {
		if isUnknown(rev) && !isAbbreviated(rev.Name) {
			return nil, gitfail.UnknownRevision
		}
	}
	return tags, nil
}

// listRemote maps each ref to its object. What HEAD points at is under "ref: HEAD".
func listRemote(ctx context.Context, t Tree, source string, options ...string) (map[string]string, error) {
	out, err := t.git(ctx, slices.Concat([]string{"ls-remote"}, options, []string{"--", source})...)
	refs := map[string]string{}
	for line := range strings.SplitSeq(out, "\n") {
		value, name, _ := strings.Cut(line, "\t")
		if target, isSymbolic := strings.CutPrefix(value, "ref: "); isSymbolic && gitdir.IsRefName(target) {
			refs["ref: "+name] = target
		} else if gitdir.IsObjectID(value) && gitdir.IsRefName(strings.TrimSuffix(name, "^{}")) {
			refs[name] = value
		}
	}
	return refs, err
}

// findIn tries the places in git's order.
func (r *Revision) findIn(refs map[string]string) {
	for _, place := range []string{"%s", "refs/%s", "refs/tags/%s", "refs/heads/%s", "refs/remotes/%s", "refs/remotes/%s/HEAD"} {
		if ref := fmt.Sprintf(place, r.Name); refs[ref] != "" {
			r.Ref, r.Object, r.Commit = cmp.Or(refs["ref: "+ref], ref), refs[ref], cmp.Or(refs[ref+"^{}"], refs[ref])
			return
		}
	}
}

// isAbbreviated reports whether rev may be the start of a commit's id.
func isAbbreviated(rev string) bool {
	const shortest = 4
	id := strings.ToLower(rev)
	return len(id) >= shortest && gitdir.IsHex(id) && !gitdir.IsObjectID(id)
}

// PruneOrigin drops the tracking refs of branches that the remote no longer has.
func PruneOrigin(ctx context.Context, t Tree) error {
	t.Log.InfoContext(ctx, "pruning refs that the remote no longer has", "dir", t.Dir)
	return Prune("origin", false, func(call Call) (string, error) {
		call.Config = []string{fetchKey + "=" + allBranches} // a shallow clone follows one branch, and git would prune no other
		return t.run(ctx, call)
	})
}

// Prune is git remote prune for tracking refs alone, which in a bare repository can be its branches. That command
// also deletes a person's tags and notes, if a refspec in the config covers them.
func Prune(remote string, isBare bool, git func(Call) (string, error)) error {
	out, err := git(Call{Args: []string{"remote", "prune", "--dry-run", "--", remote}})
	var deletions strings.Builder
	for _, ref := range gitfail.WouldPrune(out) {
		if strings.HasPrefix(ref, "refs/remotes/") || isBare && strings.HasPrefix(ref, "refs/heads/") {
			deletions.WriteString("delete " + ref + "\n")
		}
	}
	if err == nil {
		_, err = git(Call{Args: []string{"update-ref", "--no-deref", "--stdin"}, Stdin: deletions.String()})
	}
	return err
}
