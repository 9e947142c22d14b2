package checkout

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"github.com/procsafe/procsafe/gitguard/internal/gitdir"
	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/internal/gitfail"
)

// RestoreObjects fetches lost objects by name. An ordinary fetch does not
// bring them, because the refs claim that they are here.
func RestoreObjects(ctx context.Context, t Tree, depth int) error {
	if !t.Progress.Incomplete[t.Name] {
		return nil
	}
	if err := restoreHead(ctx, t, depth); err != nil {
		return err
	}
	// The index can give back HEAD's trees, for which a remote would send all their files too.
	if disk.Exists(filepath.Join(t.Git, "index")) { // else git would write an empty one
		if _, err := t.git(ctx, "write-tree", "--missing-ok"); err != nil && !saidNo(err) {
			return err
		}
	}
	var asked []string
	for {
		lost, err := lostObjects(ctx, t)
		if err != nil {
			return err
		}
		if len(lost) == 0 || slices.Equal(lost, asked) {
			break
		}
		asked = lost
		t.logRepair(ctx, t.Git, "fetching the objects that were lost")
		if err := fetchObjects(ctx, t, lost); err != nil {
			return err
		}
	}
	// The logs may name commits that are gone for good, which fails fsck and gc.
	if _, err := t.git(ctx, "reflog", "expire", "--all", "--stale-fix", "--expire=never", "--expire-unreachable=never"); err != nil {
		return err
	}
	delete(t.Progress.Incomplete, t.Name)
	delete(t.Progress.LostHeads, t.Name)
	return t.Progress.save()
}

// restoreHead fetches the commit that the work tree was made from, and points
// HEAD back at it. Against any other, the files would pass for edits.
func restoreHead(ctx context.Context, t Tree, depth int) error {
	lost := t.Progress.LostHeads[t.Name]
	if lost == "" || t.Mode == Force {
		return nil
	}
	head, err := t.commitOf(ctx, lost)
	if head == "" && err == nil {
		err = Remote{Depth: depth, NoTags: true}.fetch(ctx, t, nil, lost)
		if cause := CauseOf(err); cause == gitfail.UnknownRevision || cause.Remedy == gitfail.FetchAll {
			return nil // it is gone for good
		}
	}
	if err == nil {
		_, err = t.git(ctx, "update-ref", "--no-deref", "HEAD", lost)
	}
	return err
}

// fetchObjects leaves out an object that the remote does not have: it may
// belong to a local commit, or to one that a force-push has dropped.
func fetchObjects(ctx context.Context, t Tree, objects []string) error {
	args := slices.Concat([]string{"-c", "fetch.negotiationAlgorithm=noop"}, fetchCommand, []string{"--no-tags", "--stdin", "origin"})
	_, err := t.feed(ctx, strings.Join(objects, "\n")+"\n", args...)
	switch cause := CauseOf(err); {
	case cause == gitfail.UnknownRevision && len(objects) > 1:
		half := len(objects) / 2
		if err := fetchObjects(ctx, t, objects[:half]); err != nil {
			return err
		}
		return fetchObjects(ctx, t, objects[half:])
	case cause == gitfail.UnknownRevision || cause == gitfail.Corrupt:
		return nil // if the checkout needs it, that fails and calls for the next repair
	case cause.Remedy == gitfail.FetchAll:
		t.logRepair(ctx, t.Git, "fetching everything again, since the remote serves no object by its name")
		_, err = t.git(ctx, slices.Concat(fetchCommand, []string{"--no-tags", "--refetch", "origin"})...)
	}
	return err
}

func lostObjects(ctx context.Context, t Tree) ([]string, error) {
	out, err := t.git(ctx, "fsck", "--connectivity-only", "--no-dangling", "--no-reflogs", "--no-progress")
	if err != nil && !saidNo(err) { // its status is a mask of what it found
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
