package gitguard

import (
	"context"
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
	targetRef = "refs/procsafe/target"
	savedRefs = "refs/procsafe/saved/"
)

// A half-made submodule would fail a fetch that recursed.
var fetchCommand = []string{"fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head"}

// fetch returns the commit that the source names.
func (s *syncer) fetch(ctx context.Context) (string, error) {
	var options []string
	if s.src.Depth > 0 {
		options = append(options, "--depth="+strconv.Itoa(s.src.Depth))
	} else {
		options = s.unshallow()
	}
	if s.refetch {
		s.logRepair(ctx, s.top.Git, "fetching everything again, since no smaller step has mended it")
		options = append(options, "--refetch")
	}
	_, err := s.in(ctx, s.top, slices.Concat(fetchCommand, options, []string{"--", "origin", "+" + s.src.Rev + ":" + targetRef})...)
	cause := causeOf(err)
	abbreviated := s.src.mayBeCommit() && !gitdir.IsObjectID(strings.ToLower(s.src.Rev))
	if cause.Remedy == failure.FetchAll || abbreviated && cause == failure.UnknownRevision {
		return s.searchHistory(ctx)
	}
	if err != nil {
		return "", err
	}
	commit, err := s.commitOf(ctx, s.top, targetRef)
	if commit == "" && err == nil {
		err = errors.New("the revision does not name a commit")
	}
	return commit, err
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
	_, err = s.in(ctx, s.top, "update-ref", targetRef, commit)
	return commit, err
}

// keepLocalCommits gives a ref to commits that were made on the detached HEAD,
// which the checkout would leave to the garbage collector.
func (s *syncer) keepLocalCommits(ctx context.Context) error {
	if s.src.Force {
		return nil
	}
	head, err := s.commitOf(ctx, s.top, "HEAD")
	if head == "" {
		return err
	}
	for _, refs := range []string{targetRef, "refs/"} { // the usual answer first
		if holder, err := s.in(ctx, s.top, "for-each-ref", "--count=1", "--contains", head, refs); holder != "" || err != nil {
			return err
		}
	}
	if _, err = s.in(ctx, s.top, "update-ref", savedRefs+head, head); err == nil {
		s.log.InfoContext(ctx, "saved commits that no ref held", "dir", s.dir, "ref", savedRefs+head)
	}
	return err
}
