package checkout

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/procsafe/procsafe/gitguard/internal/gitdir"
	"github.com/procsafe/procsafe/internal/bounded"
	"github.com/procsafe/procsafe/internal/gitfail"
	"github.com/procsafe/procsafe/internal/gitmirror"
)

// The refs that a Sync keeps. docs/formats/gitguard.md lists them all.
const (
	ownRefs = "refs/procsafe/"

	// TargetRef receives each fetch. Unlike FETCH_HEAD, no other command
	// overwrites it, and it tells the next fetch what is already here.
	TargetRef = ownRefs + "target"

	// IncomingRefs receive a fetch while another may be on its way to TargetRef.
	IncomingRefs = ownRefs + "incoming/"
)

var fetchCommand = []string{"fetch", "--quiet", "--no-recurse-submodules", "--no-write-fetch-head", "--update-shallow"}

// A Remote says where to fetch from, and how much.
type Remote struct {
	URL   string // origin's, with its password
	Fork  string // a URL to fetch from in place of origin, or ""
	Depth int    // 0: all history

	NoBlobs bool             // leave files to be fetched when they are checked out
	NoTags  bool             // leave out the tags of the fetched history
	Mirrors *gitmirror.Store // or nil
}

// A want is a revision to fetch, and the ref that keeps it.
type want struct{ rev, ref string }

// Fetch returns the commit that rev names at the remote. It needs no network
// for a whole commit id that is here with enough of its history.
func Fetch(ctx context.Context, t Tree, remote Remote, rev string) (string, error) {
	commits, err := fetchAll(ctx, t, remote, want{rev, TargetRef})
	if err != nil {
		return "", err
	}
	return commits[0], nil
}

func fetchAll(ctx context.Context, t Tree, remote Remote, wants ...want) ([]string, error) {
	if id := strings.ToLower(wants[0].rev); len(wants) == 1 && gitdir.IsObjectID(id) {
		if found, err := findHere(ctx, t, remote, id); err != nil {
			return nil, err
		} else if found {
			commit, err := keep(ctx, t, id, wants[0].ref)
			return []string{commit}, err
		}
	}
	var revs, refspecs, arrivals []string
	crowded := t.Guard.HasRuns() // such as the fetch of a Sync whose runner has died
	for _, w := range wants {
		arrival := w.ref
		if crowded {
			arrival = IncomingRefs + rand.Text()
		}
		revs, refspecs, arrivals = append(revs, w.rev), append(refspecs, "+"+w.rev+":"+arrival), append(arrivals, arrival)
	}
	err := remote.fetch(ctx, t, revs, refspecs...)
	cause := CauseOf(err)
	unnamed := cause.Remedy == gitfail.FetchAll || cause == gitfail.UnknownRevision && slices.ContainsFunc(revs, isAbbreviated)
	if err != nil && !unnamed {
		return nil, err
	}
	commits := make([]string, len(wants))
	for i, w := range wants {
		switch {
		case !unnamed:
			commits[i], err = keep(ctx, t, arrivals[i], w.ref)
		case len(wants) == 1:
			commits[i], err = searchHistory(ctx, t, remote, w)
		default:
			var one []string
			if one, err = fetchAll(ctx, t, remote, w); err == nil {
				commits[i] = one[0]
			}
		}
		if err != nil {
			return nil, err
		}
	}
	if crowded {
		return commits, dropRefs(ctx, t, IncomingRefs) // those of earlier Syncs too
	}
	return commits, nil
}

// findHere reports whether a commit needs no fetch by its id. A submodule first
// gets its branches, as from git submodule update: many servers send no other commit.
func findHere(ctx context.Context, t Tree, remote Remote, commit string) (bool, error) {
	found, err := hasCommit(ctx, t, commit, remote.Depth)
	if found || err != nil || !t.isSubmodule() || remote.Depth > 0 {
		return found, err
	}
	if err := remote.fetch(ctx, t, []string{"refs/heads/*"}, "+refs/heads/*:refs/remotes/origin/*"); err != nil {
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

// isCutShort reports whether a rev-list names a commit whose parents are not here.
func isCutShort(ctx context.Context, t Tree, revList ...string) (bool, error) {
	shallow, err := bounded.ReadFile(filepath.Join(t.Common, "shallow"), recordLimit)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	commits, err := t.git(ctx, revList...)
	return slices.ContainsFunc(strings.Fields(string(shallow)), func(id string) bool { return strings.Contains(commits, id) }), err
}

// keep returns the commit that rev names, and makes sure that ref holds it.
func keep(ctx context.Context, t Tree, rev, ref string) (string, error) {
	commit, err := t.commitOf(ctx, rev)
	switch {
	case err != nil:
	case commit == "":
		// That could also be damage, of which cat-file would complain.
		if _, err = t.git(ctx, "cat-file", "-t", rev+"^{}"); err == nil {
			err = fmt.Errorf("%w: it does not name a commit", gitfail.UnknownRevision)
		}
	case rev != ref:
		_, err = t.git(ctx, "update-ref", ref, commit)
	}
	return commit, err
}

func dropRefs(ctx context.Context, t Tree, prefix string) error {
	deletions, err := t.feed(ctx, "", "for-each-ref", "--format=delete %(refname)", prefix)
	if err == nil && deletions != "" {
		_, err = t.feed(ctx, deletions, "update-ref", "--stdin")
	}
	return err
}

// fetch runs git fetch, which has the last word even if a mirror has delivered
// the revisions: the server decides what they are, and who may have them.
func (r Remote) fetch(ctx context.Context, t Tree, revs []string, refspecs ...string) error {
	call := Call{Args: slices.Clone(fetchCommand)}
	switch {
	case r.NoTags || r.Fork != "":
		call.Args = append(call.Args, "--no-tags")
	case t.Mode >= Discard: // the tag that a revision names moves with the remote's
		call.Config = []string{fetchKey + "=+refs/tags/*:refs/tags/*"}
	}
	if strings.Contains(refspecs[0], "*") {
		call.Args = append(call.Args, "--prune")
		call.Config = nil
	}
	mirrored := r.Mirrors != nil && !r.NoBlobs && len(revs) > 0 && !slices.ContainsFunc(revs, isAbbreviated)
	if mirrored {
		r.fetchFromMirror(ctx, t, revs)
	}
	if r.Depth > 0 {
		call.Args = append(call.Args, "--depth="+strconv.Itoa(r.Depth))
	} else if gitdir.Exists(filepath.Join(t.Common, "shallow")) {
		call.Args = append(call.Args, "--unshallow")
	}
	source := r.Fork
	if source == "" {
		source = "origin"
		if r.NoBlobs { // a fork's URL would be stored, as a remote that owes files
			call.Args = append(call.Args, "--filter=blob:none")
		}
	}
	call.Args = slices.Concat(call.Args, []string{"--", source}, refspecs)
	_, err := t.run(ctx, call)
	if mirrored && ctx.Err() == nil {
		if dropErr := dropRefs(ctx, t, mirroredRefs); err == nil {
			err = dropErr
		}
	}
	return err
}

// isAbbreviated reports whether rev may be the start of a commit's id.
func isAbbreviated(rev string) bool {
	const shortest = 4
	id := strings.ToLower(rev)
	return len(id) >= shortest && gitdir.IsHex(id) && !gitdir.IsObjectID(id)
}

// searchHistory finds a commit that the remote will not send by its name.
func searchHistory(ctx context.Context, t Tree, remote Remote, w want) (string, error) {
	remote.Depth, remote.NoTags = 0, true
	refspecs := []string{"+refs/heads/*:refs/remotes/origin/*", "+refs/tags/*:" + remoteTags + "*"}
	if remote.Fork != "" {
		refspecs = []string{"+refs/heads/*:" + ownRefs + "fork/*"}
	}
	if err := remote.fetch(ctx, t, []string{"refs/heads/*"}, refspecs...); err != nil {
		return "", err
	}
	prefix := strings.ToLower(w.rev)
	commit, err := t.commitOf(ctx, prefix)
	if err != nil {
		return "", err
	}
	if !strings.HasPrefix(commit, prefix) { // none, several, or a local branch of that name
		return "", fmt.Errorf("%w: no single commit has that name", gitfail.UnknownRevision)
	}
	return keep(ctx, t, commit, w.ref)
}

// PruneOrigin drops the tracking refs of branches that the remote no longer has.
func PruneOrigin(ctx context.Context, t Tree) error {
	t.Log.InfoContext(ctx, "pruning refs that the remote no longer has", "dir", t.Dir)
	_, err := t.git(ctx, "remote", "prune", "origin")
	return err
}
