package checkout

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/procsafe/procsafe/internal/cmdutil"
	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/internal/gitfail"
)

// The refs that a Sync keeps. docs/formats/gitguard.md lists them all.
const (
	ownRefs = "refs/procsafe/"

	// TargetRef has what the last Sync fetched, for a person and for earlier releases.
	TargetRef = ownRefs + "target"
)

var fetchCommand = []string{"fetch", "--quiet", "--no-recurse-submodules", "--no-write-fetch-head", "--update-shallow"}

// ErrOtherHash calls for [SwitchHash].
var ErrOtherHash = gitfail.Cause{Text: "the remote uses another hash function than the repository", Remedy: gitfail.Rehash, External: true}

// Fetch brings a revision into the repository and returns its commit. It needs no network for a whole commit id
// that is here with enough of its history. With allTags, whatever does go to the remote also brings its tags.
func Fetch(ctx context.Context, t Tree, remote Remote, offer Offer, allTags bool) (string, error) {
	tagger := t
	if !allTags && t.wantsAllTags() {
		allTags, tagger.Mode = true, Keep // the setting deletes none
	}
	if allTags && offer.Tags == nil {
		found, err := hasCommit(ctx, t, strings.ToLower(offer.Rev.Name), remote.Depth)
		if !found && err == nil {
			var refs map[string]string
			refs, err = listRemote(ctx, t, "origin", "--tags")
			offer.Tags = tagsIn(refs)
		}
		if err != nil {
			return "", err
		}
	}
	if allTags && offer.Tags != nil {
		if err := fetchTags(ctx, tagger, remote, offer.Tags); err != nil {
			return "", err
		}
	}
	remote.NoTags = remote.NoTags || allTags
	return fetchOne(ctx, t, remote, offer.Rev, TargetRef, "")
}

// checkHash calls for [SwitchHash] if an object's id is not of the repository's kind, and the remote's ids are not either.
func checkHash(ctx context.Context, t Tree, rev Revision) error {
	if rev.Object == "" || len(rev.Object) == t.idLength() {
		return nil
	}
	refs, err := listRemote(ctx, t, "origin", "--heads")
	for _, object := range refs {
		if rev.isID() && len(object) != len(rev.Object) {
			return gitfail.UnknownRevision
		}
	}
	return cmp.Or[error](err, ErrOtherHash)
}

// fetchOne also keeps the commit in ref, and makes it a [Tree.visit].
func fetchOne(ctx context.Context, t Tree, remote Remote, rev Revision, ref, base string) (commit string, err error) {
	if rev.isID() {
		rev.Object = strings.ToLower(rev.Name)
	}
	if err := checkHash(ctx, t, rev); err != nil {
		return "", err
	}
	refs := []string{ref, t.visit(rev, remote, base)}
	if commit, err = transfer(ctx, t, remote, rev, refs); err != nil {
		return "", err
	}
	return commit, t.endVisit(ctx, commit)
}

func transfer(ctx context.Context, t Tree, remote Remote, rev Revision, refs []string) (commit string, err error) {
	if rev.Object == "" {
		return searchHistory(ctx, t, remote, rev.Name, refs)
	}
	if rev.isID() {
		if found, err := findHere(ctx, t, remote, rev.Object); found || err != nil {
			return keep(ctx, t, rev.Object, refs, err)
		}
	}
	var refspecs []string
	for _, ref := range refs {
		refspecs = append(refspecs, "+"+rev.Object+":"+ref)
	}
	if name := rev.Branch(); name != "" && remote.Fork == "" {
		refspecs = append(refspecs, "+"+rev.Object+":refs/remotes/origin/"+name)
	} else if strings.HasPrefix(rev.Ref, "refs/tags/") && t.Mode == Force && !remote.NoTags && remote.Fork == "" {
		refspecs = append(refspecs, "+"+rev.Ref+":"+rev.Ref) // by its id, git would follow the tag as well, and refuse to move it
	}
	err = remote.fetch(ctx, t, []string{rev.Name}, refspecs...)
	switch cause := CauseOf(err); {
	case rev.Ref != "" && (cause == gitfail.UnknownRevision || cause.Remedy == gitfail.FetchAll):
		return "", gitfail.Cause{Text: "the revision moved while it was fetched", Remedy: gitfail.Retry, External: true}
	case cause.Remedy == gitfail.FetchAll:
		return searchHistory(ctx, t, remote, rev.Name, refs)
	case err == nil && rev.Branch() != "":
		return rev.Commit, nil
	}
	return keep(ctx, t, rev.Object, nil, err)
}

// findHere reports whether a commit needs no fetch by its id. A submodule first
// gets its branches, as from git submodule update: many servers send no other commit.
func findHere(ctx context.Context, t Tree, remote Remote, commit string) (bool, error) {
	found, err := hasCommit(ctx, t, commit, remote.Depth)
	if found || err != nil || !t.isSubmodule() || remote.Depth > 0 {
		return found, err
	}
	if err := remote.fetch(ctx, t, []string{"refs/heads/*"}, allBranches); err != nil {
		return false, err
	}
	return hasCommit(ctx, t, commit, remote.Depth)
}

// hasCommit also checks its trees and files: a fetch stores the commit first.
func hasCommit(ctx context.Context, t Tree, commit string, depth int) (bool, error) {
	// Without --missing, a partial clone would ask the remote.
	revList := []string{"rev-list", "--missing=allow-promisor"}
	found, err := t.git(ctx, append(revList, "--no-walk", commit, "--")...) // newer gits pass over a missing one
	if found != "" && err == nil {
		_, err = t.git(ctx, append(revList, "--quiet", "--objects", commit, "--not", "--all", "--")...)
	}
	if saidNo(err) || found == "" && err == nil {
		return false, nil
	} else if err != nil {
		return false, err
	}
	if depth > 0 {
		revList = append(revList, "--max-count="+strconv.Itoa(depth-1))
	}
	cut, err := isCutShort(ctx, t, append(revList, commit, "--")...)
	return !cut, err
}

// shallowCommits returns those whose parents were not fetched.
func (t Tree) shallowCommits() ([]string, error) {
	list, err := disk.ReadFile(filepath.Join(t.Common, "shallow"))
	return strings.Fields(string(list)), err
}

// isCutShort reports whether a rev-list names one of them.
func isCutShort(ctx context.Context, t Tree, revList ...string) (bool, error) {
	shallow, err := t.shallowCommits()
	if len(shallow) == 0 {
		return false, err
	}
	commits, err := t.git(ctx, revList...)
	return slices.ContainsFunc(shallow, func(id string) bool { return strings.Contains(commits, id) }), err
}

// keep returns the commit that an object leads to, and puts it in the refs, unless there was an error before.
func keep(ctx context.Context, t Tree, object string, refs []string, before error) (string, error) {
	if before != nil {
		return "", before
	}
	commit, err := t.commitOf(ctx, object)
	if err == nil && commit == "" {
		// That could also be damage, of which cat-file would complain.
		if _, err = t.git(ctx, "cat-file", "-t", object+"^{}"); err == nil {
			err = fmt.Errorf("%w: it does not name a commit", gitfail.UnknownRevision)
		}
	}
	if err != nil {
		return "", err
	}
	var updates []string
	for _, ref := range refs {
		updates = append(updates, "update "+ref+" "+commit)
	}
	return commit, updateRefs(ctx, t, updates)
}

func dropRefs(ctx context.Context, t Tree, prefix string) error {
	deletions, err := t.git(ctx, "for-each-ref", "--format=delete %(refname)", prefix)
	if err != nil || deletions == "" {
		return err
	}
	return updateRefs(ctx, t, []string{deletions})
}

// fetch runs git fetch, which has the last word even if a mirror has delivered
// the revisions: the server decides what they are, and who may have them.
func (r Remote) fetch(ctx context.Context, t Tree, revs []string, refspecs ...string) error {
	// The empty refmap keeps the config's refspecs from moving other refs too.
	args, source := append(slices.Clone(fetchCommand), "--refmap=", "--stdin"), "origin"
	var env []string
	// If nothing was left out so far, nothing is lost by this. Over dumb HTTP a filtered fetch would start others without end.
	if !t.MayBePartial() && cmdutil.Getenv(t.Env, "GIT_NO_LAZY_FETCH") == "" {
		env = []string{"GIT_NO_LAZY_FETCH=1"}
	}
	// Under the older protocols, most servers would refuse the files later.
	canOmit := !slices.Contains([]string{"0", "1"}, t.config.last("protocol.version"))
	if r.Fork != "" {
		t, source = t.withLoginOfFork(), r.Fork
	} else if r.NoBlobs && canOmit { // a fork's URL would be stored, as a remote that owes files
		args = append(args, "--filter=blob:none")
	}
	if r.NoTags || r.Fork != "" || t.wantsAllTags() {
		args = append(args, "--no-tags")
	}
	if strings.Contains(refspecs[0], "*") {
		args = append(args, "--prune")
	}
	mirrored := r.Mirrors != nil && !r.NoBlobs && len(revs) > 0
	if mirrored {
		r.fetchFromMirror(ctx, t, revs)
	}
	if r.Depth > 0 {
		args = append(args, "--depth="+strconv.Itoa(r.Depth))
	} else if disk.Exists(filepath.Join(t.Common, "shallow")) {
		args = append(args, "--unshallow")
	}
	var report strings.Builder
	call := Call{Stdin: strings.Join(refspecs, "\n") + "\n", Env: env}
	if r.Depth > 0 && !r.NoTags {
		args, call.Stderr = append(args, "--no-quiet"), &report
	}
	call.Args = append(args, "--", source)
	_, err := t.run(ctx, call)
	t.noteFollowed(ctx, gitfail.NewTags(report.String()))
	if mirrored && ctx.Err() == nil {
		err = cmp.Or(err, dropRefs(ctx, t, mirroredRefs))
	}
	return err
}

// searchHistory finds a commit that the remote will not send by its name.
func searchHistory(ctx context.Context, t Tree, remote Remote, name string, refs []string) (string, error) {
	remote.Depth, remote.NoTags = 0, true
	refspecs := []string{allBranches, "+refs/tags/*:" + ownRefs + "tags/*"}
	if remote.Fork != "" {
		refspecs = []string{"+refs/heads/*:" + ownRefs + "fork/*"}
	}
	if err := remote.fetch(ctx, t, []string{"refs/heads/*"}, refspecs...); err != nil {
		return "", err
	}
	prefix := strings.ToLower(name)
	commit, err := t.commitOf(ctx, prefix)
	if err == nil && !strings.HasPrefix(commit, prefix) { // none, several, or a local branch of that name
		err = fmt.Errorf("%w: no single commit has that name", gitfail.UnknownRevision)
	}
	return keep(ctx, t, commit, refs, err)
}
