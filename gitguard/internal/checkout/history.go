package checkout

// This file drops the history that Syncs have left behind.

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/procsafe/procsafe/internal/disk"
)

// ownName marks a Sync's entries in the reflogs.
const ownName = "procsafe"

// dropOldHistory needs the exclusive lease: it prunes objects of any age, which another git could be about to use.
// A shallow repository is meant to be small, so it keeps only its last revisions.
func dropOldHistory(ctx context.Context, t Tree, shallow, allTags bool) (err error) {
	config := append([]string{"gc.worktreePruneExpire=never"}, maintenanceSettings...)
	if t.Mode == Force { // git spares the log of the stash
		config = append(config, "gc.reflogExpire=now", "gc.reflogExpireUnreachable=now")
	} else {
		err = dropOwnLogEntries(ctx, t)
	}
	defer t.saveRecord()
	if shallow && err == nil {
		err = t.forgetVisits(ctx, 2, true)
	}
	if shallow && !allTags && !t.wantsAllTags() && err == nil {
		err = dropFollowedTags(ctx, t)
	}
	if err == nil {
		err = forgetGoneWorktrees(ctx, t)
	}
	if err == nil {
		_, err = t.run(ctx, Call{Args: []string{"gc", "--quiet", "--prune=now"}, Exclusive: true, Config: config})
	}
	if err != nil {
		return err
	}
	return dropPromisedObjects(ctx, t)
}

// dropOwnLogEntries leaves a person's entries, and with them their commits, for as long as git would.
func dropOwnLogEntries(ctx context.Context, t Tree) error {
	log, err := t.git(ctx, "log", "--walk-reflogs", "--no-show-signature", "--no-color", "--format=%gD %gn",
		"--ignore-missing", "HEAD", "--branches", "--remotes", "--glob="+ownRefs, "--")
	var entries []string
	for line := range strings.SplitSeq(log, "\n") {
		if entry, name, _ := strings.Cut(line, " "); name == ownName && !slices.Contains(entries, entry) {
			entries = append(entries, entry)
		}
	}
	slices.Reverse(entries) // a deletion renumbers the older ones
	for some := range slices.Chunk(entries, 500) {
		if err == nil {
			_, err = t.run(ctx, Call{Args: append([]string{"reflog", "delete"}, some...), Exclusive: true})
		}
	}
	return err
}

// dropPromisedObjects is for a partial clone, where git gc keeps all that the remote has ever sent.
func dropPromisedObjects(ctx context.Context, t Tree) error {
	dir := filepath.Join(t.Common, "objects", "pack")
	old, _ := fs.Glob(os.DirFS(dir), "pack-*.promisor") // the pattern is valid
	if len(old) == 0 {
		return nil
	}
	out, err := t.run(ctx, Call{
		Args: []string{
			"pack-objects", "--quiet", "--all", "--reflog", "--indexed-objects", "--missing=allow-promisor",
			filepath.Join(dir, "pack"),
		},
		Exclusive: true, Config: maintenanceSettings,
	})
	for id := range strings.FieldsSeq(out) {
		name := "pack-" + id + ".promisor"
		old = slices.DeleteFunc(old, func(other string) bool { return other == name })
		err = errors.Join(err, disk.Replace(filepath.Join(dir, name), nil, 0o666))
	}
	if err != nil {
		return err
	}
	return t.Guard.Alone(ctx, nil, func() (err error) {
		for _, name := range old {
			for _, extension := range []string{".idx", ".pack", ".rev", ".bitmap", ".promisor"} { // git goes by the first
				if err == nil {
					err = disk.Remove(filepath.Join(dir, strings.TrimSuffix(name, ".promisor")+extension))
				}
			}
		}
		return errors.Join(err, disk.Remove(filepath.Join(dir, "multi-pack-index")))
	})
}
