package gitguard

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"github.com/procsafe/procsafe/gitguard/internal/failure"
	"github.com/procsafe/procsafe/gitguard/internal/gitdir"
)

// restoreObjects fetches lost objects by name. An ordinary fetch does not
// bring them, because the refs claim that they are here.
func (s *syncer) restoreObjects(ctx context.Context, t tree) error {
	if !s.progress.Incomplete[t.name] {
		return nil
	}
	if err := s.restoreHead(ctx, t); err != nil {
		return err
	}
	// The index can give back HEAD's trees, for which a remote would send all their files too.
	if gitdir.Exists(filepath.Join(t.Git, "index")) { // else git would write an empty one
		if _, err := s.in(ctx, t, "write-tree", "--missing-ok"); err != nil && exitStatus(err) < 0 {
			return err
		}
	}
	var asked []string
	for {
		lost, err := s.lostObjects(ctx, t)
		if err != nil {
			return err
		}
		if len(lost) == 0 || slices.Equal(lost, asked) {
			break
		}
		asked = lost
		s.logRepair(ctx, t.Git, "fetching the objects that were lost")
		if err := s.fetchObjects(ctx, t, lost); err != nil {
			return err
		}
	}
	// The logs may name commits that are gone for good, which fails fsck and gc.
	if _, err := s.in(ctx, t, "reflog", "expire", "--all", "--stale-fix", "--expire=never", "--expire-unreachable=never"); err != nil {
		return err
	}
	s.progress.complete(t)
	return s.progress.save()
}

// restoreHead fetches the commit that the work tree was made from, and points
// HEAD back at it. Against any other, the files would pass for edits.
func (s *syncer) restoreHead(ctx context.Context, t tree) error {
	lost := s.progress.LostHeads[t.name]
	if lost == "" || s.src.Force {
		return nil
	}
	head, err := s.commitOf(ctx, t, lost)
	if head == "" && err == nil {
		_, err = s.in(ctx, t, slices.Concat(fetchCommand, s.depth(), []string{"--no-auto-gc", "origin", lost})...)
		if cause := causeOf(err); cause == failure.UnknownRevision || cause.Remedy == failure.FetchAll {
			return nil // it is gone for good
		}
	}
	if err == nil {
		_, err = s.in(ctx, t, "update-ref", "--no-deref", "HEAD", lost)
	}
	return err
}

// fetchObjects leaves out an object that the remote does not have: it may
// belong to a local commit, or to one that a force-push has dropped.
func (s *syncer) fetchObjects(ctx context.Context, t tree, objects []string) error {
	args := slices.Concat([]string{"-c", "fetch.negotiationAlgorithm=noop"}, fetchCommand, []string{"--no-auto-gc", "--stdin", "origin"})
	_, err := s.feed(ctx, t, strings.Join(objects, "\n")+"\n", args...)
	switch cause := causeOf(err); {
	case cause == failure.UnknownRevision && len(objects) > 1:
		half := len(objects) / 2
		if err := s.fetchObjects(ctx, t, objects[:half]); err != nil {
			return err
		}
		return s.fetchObjects(ctx, t, objects[half:])
	case cause == failure.UnknownRevision || cause == failure.Corrupt:
		return nil // if the checkout needs it, that fails and calls for the next repair
	case cause.Remedy == failure.FetchAll:
		s.logRepair(ctx, t.Git, "fetching everything again, since the remote serves no object by its name")
		_, err = s.in(ctx, t, slices.Concat(fetchCommand, []string{"--refetch", "origin"})...)
	}
	return err
}

func (s *syncer) lostObjects(ctx context.Context, t tree) ([]string, error) {
	out, err := s.in(ctx, t, "fsck", "--connectivity-only", "--no-dangling", "--no-reflogs", "--no-progress")
	if err != nil && exitStatus(err) < 0 { // its status is a mask of what it found
		return nil, err
	}
	var lost []string
	for line := range strings.Lines(out) {
		if fields := strings.Fields(line); len(fields) == 3 && fields[0] == "missing" && gitdir.IsObjectID(fields[2]) {
			lost = append(lost, fields[2])
		}
	}
	slices.Sort(lost)
	return slices.Compact(lost), nil
}
