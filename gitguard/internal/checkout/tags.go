package checkout

import (
	"context"
	"maps"
	"slices"
	"strings"
)

// wantsAllTags reports a setting under which git fetch itself fails once a tag has moved.
func (t Tree) wantsAllTags() bool { return t.config.last("remote.origin.tagopt") == "--tags" }

// fetchTags adds the remote's tags. Unless the mode is Keep, it also moves those that the remote has moved,
// and deletes those that it lacks.
func fetchTags(ctx context.Context, t Tree, remote Remote, theirs map[string]string) error {
	ours, err := listRefs(ctx, t, "refs/tags/")
	var deletions, refspecs []string
	names := slices.Collect(maps.Keys(ours))
	for _, name := range names {
		if t.Mode >= Discard && theirs[name] == "" {
			deletions = append(deletions, "delete refs/tags/"+name)
		}
	}
	for name, object := range theirs {
		if ours[name] != object && (t.Mode >= Discard || !slices.ContainsFunc(names, func(own string) bool { return clash(own, name) })) {
			refspecs = append(refspecs, "+refs/tags/"+name+":refs/tags/"+name)
		}
	}
	if err == nil {
		err = updateRefs(ctx, t, deletions) // first, since a may have become a/b
	}
	if remote.NoTags = true; err != nil || len(refspecs) == 0 {
		return err
	}
	return remote.fetch(ctx, t, []string{"refs/tags/*"}, refspecs...)
}

func tagsIn(refs map[string]string) map[string]string {
	tags := map[string]string{}
	for ref, object := range refs {
		if name, isTag := strings.CutPrefix(ref, "refs/tags/"); isTag && !strings.HasSuffix(name, "^{}") {
			tags[name] = object
		}
	}
	return tags
}

// noteFollowed remembers the tags that came with a shallow revision, so that they can go with it even if the
// remote has deleted them.
func (t Tree) noteFollowed(ctx context.Context, names []string) {
	if len(names) == 0 {
		return
	}
	if t.record.Followed == nil {
		t.record.Followed = map[string]string{}
	}
	objects, _ := listRefs(ctx, t, "refs/tags/") // then they stay
	for _, name := range names {
		t.record.Followed[name] = objects[name]
	}
	t.saveRecord() // the fetch may have failed at another ref
}

// dropFollowedTags deletes those that came with earlier revisions, or that the remote still has. Any other is a person's.
func dropFollowedTags(ctx context.Context, t Tree) error {
	args := []string{"for-each-ref", "--no-merged=" + TargetRef, "--format=%(refname) %(objectname)"}
	if head, _ := t.commitOf(ctx, "HEAD"); head != "" { // after a Fetch, it is another
		args = append(args, "--no-merged="+head)
	}
	out, err := t.git(ctx, append(args, "refs/tags/")...)
	if out == "" {
		return err
	}
	theirs, _ := listRemote(ctx, t, "origin", "--tags") // then they stay
	var deletions []string
	for line := range strings.SplitSeq(out, "\n") {
		ref, object, _ := strings.Cut(line, " ")
		if name := strings.TrimPrefix(ref, "refs/tags/"); theirs[ref] == object || t.record.Followed[name] == object {
			deletions = append(deletions, "delete "+line)
			delete(t.record.Followed, name)
		}
	}
	return updateRefs(ctx, t, deletions)
}
