package checkout

import (
	"context"
	"maps"
	"slices"
	"strings"
)

// remoteTags are the remote's tags, apart from those that a person has made.
const remoteTags = ownRefs + "tags/"

// FetchTags adds the remote's tags. Unless the mode is Keep, it also moves
// those that the remote has moved, and deletes those that it lacks.
func FetchTags(ctx context.Context, t Tree, remote Remote) error {
	remote.NoTags = true
	if err := remote.fetch(ctx, t, []string{"refs/tags/*"}, "+refs/tags/*:"+remoteTags+"*"); err != nil {
		return err
	}
	theirs, err := listRefs(ctx, t, remoteTags)
	if err != nil {
		return err
	}
	ours, err := listRefs(ctx, t, "refs/tags/")
	if err != nil {
		return err
	}
	var deletions, updates strings.Builder
	for name := range ours {
		if t.Mode >= Discard && theirs[name] == "" {
			deletions.WriteString("delete refs/tags/" + name + "\n")
		}
	}
	names := slices.Collect(maps.Keys(ours))
	for name, object := range theirs {
		if ours[name] != object && (t.Mode >= Discard || !slices.ContainsFunc(names, func(own string) bool { return clash(own, name) })) {
			updates.WriteString("update refs/tags/" + name + " " + object + "\n")
		}
	}
	for _, batch := range []string{deletions.String(), updates.String()} { // apart, since a may have become a/b
		if batch != "" && err == nil {
			_, err = t.feed(ctx, batch, "update-ref", "--no-deref", "--stdin")
		}
	}
	return err
}

// clash reports whether two refs, or two paths, cannot both exist.
func clash(a, b string) bool { return a == b || isBelow(a, b) || isBelow(b, a) }

func isBelow(dir, name string) bool {
	return len(name) > len(dir) && name[len(dir)] == '/' && strings.HasPrefix(name, dir)
}
