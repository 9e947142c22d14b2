package gitguard

import (
	"context"
	"crypto/rand"
	"errors"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/procsafe/procsafe/gitguard/internal/failure"
	"github.com/procsafe/procsafe/gitguard/internal/gitdir"
)

const (
	// targetRef receives each fetch. Unlike FETCH_HEAD, no other command
	// overwrites it, and it tells the next fetch what is already here.
	targetRef    = "refs/procsafe/target"
	incomingRefs = "refs/procsafe/incoming/"
	savedRefs    = "refs/procsafe/saved/"
)

// A half-made submodule would fail a fetch that recursed.
var (
	fetchWithTags = []string{"fetch", "--quiet", "--no-recurse-submodules", "--no-write-fetch-head"}
	fetchCommand  = slices.Concat(fetchWithTags, []string{"--no-tags"})
)

// revisionFetch is the command that also brings the tags of the history that
// it fetches, as a clone does.
func (s *syncer) revisionFetch() []string {
	switch {
	case slices.Contains(s.tried, failure.Prune): // tag a may have become a/b, and tags are not pruned
		return fetchCommand
	case s.src.Force: // the tag that Rev names moves with the remote's
		return slices.Concat([]string{"-c", fetchKey + "=+refs/tags/*:refs/tags/*"}, fetchWithTags)
	}
	return fetchWithTags
}

// fetch returns the commit that the source names.
func (s *syncer) fetch(ctx context.Context) (string, error) {
	options := s.depth()
	if options == nil {
		options = s.unshallow()
	}
	if s.refetch {
		s.logRepair(ctx, s.top.Git, "fetching everything again, since no smaller step has mended it")
		options = append(options, "--refetch")
	}
	// The fetch of a Sync whose runner has died may still be on its way to targetRef.
	ref := targetRef
	if runs, _ := s.at.runs(); len(runs) > 0 { // an error comes again from the fetch
		ref = incomingRefs + rand.Text()
	}
	_, err := s.in(ctx, s.top, slices.Concat(s.revisionFetch(), options, []string{"--", "origin", "+" + s.src.Rev + ":" + ref})...)
	cause := causeOf(err)
	abbreviated := s.src.mayBeCommit() && !gitdir.IsObjectID(strings.ToLower(s.src.Rev))
	if cause.Remedy == failure.FetchAll || abbreviated && cause == failure.UnknownRevision {
		return s.searchHistory(ctx)
	}
	if err != nil {
		return "", err
	}
	commit, err := s.commitOf(ctx, s.top, ref)
	switch {
	case err == nil && commit == "":
		err = errors.New("the revision does not name a commit")
	case err == nil && ref != targetRef:
		err = s.setTarget(ctx, commit)
	}
	return commit, err
}

// setTarget also drops every incoming ref, those of earlier Syncs included.
func (s *syncer) setTarget(ctx context.Context, commit string) error {
	deletions, err := s.feed(ctx, s.top, "", "for-each-ref", "--format=delete %(refname)", incomingRefs)
	if err == nil {
		_, err = s.feed(ctx, s.top, "update "+targetRef+" "+commit+"\n"+deletions, "update-ref", "--stdin")
	}
	return err
}

func (s *syncer) depth() []string {
	if s.src.Depth > 0 {
		return []string{"--depth=" + strconv.Itoa(s.src.Depth)}
	}
	return nil
}

func (s *syncer) unshallow() []string {
	if gitdir.Exists(filepath.Join(s.top.Common, "shallow")) {
		return []string{"--unshallow"}
	}
	return nil
}

// searchHistory finds a commit that the remote will not send by its name.
func (s *syncer) searchHistory(ctx context.Context) (string, error) {
	_, err := s.in(ctx, s.top, slices.Concat(fetchCommand, s.unshallow(), []string{
		"--prune", "--", "origin", "+refs/heads/*:refs/remotes/origin/*", "+refs/tags/*:refs/procsafe/tags/*",
	})...)
	if err != nil {
		return "", err
	}
	prefix := strings.ToLower(s.src.Rev)
	commit, err := s.commitOf(ctx, s.top, prefix)
	if err != nil {
		return "", err
	}
	if !strings.HasPrefix(commit, prefix) { // none, several, or a local branch of that name
		return "", &Error{op: "git fetch", cause: failure.UnknownRevision, Err: errors.New("no single commit has that name")}
	}
	return commit, s.setTarget(ctx, commit)
}

// keepLocalCommits gives a ref to commits that were made on the detached HEAD,
// which the checkout would leave to the garbage collector.
func (s *syncer) keepLocalCommits(ctx context.Context, t tree) error {
	if s.src.Force {
		return nil
	}
	head, err := s.commitOf(ctx, t, "HEAD")
	if head == "" {
		return err
	}
	for _, refs := range []string{targetRef, "refs/"} { // the usual answer first
		if holder, err := s.in(ctx, t, "for-each-ref", "--count=1", "--contains", head, refs); holder != "" || err != nil {
			return err
		}
	}
	if _, err = s.in(ctx, t, "update-ref", savedRefs+head, head); err == nil {
		s.log.InfoContext(ctx, "saved commits that no ref held", "dir", t.dir, "ref", savedRefs+head)
	}
	return err
}
