package checkout

// This file is the whole answer to "is this the commit's tree?".

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/procsafe/procsafe/gitguard/internal/gitdir"
	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/internal/gitfail"
	"github.com/procsafe/procsafe/internal/shelf"
)

// ErrIncomplete means that git ended well and the files are not the commit's.
var ErrIncomplete = gitfail.Cause{
	Text: "git did not write the whole commit: check that the disk has room and can be written, and that no hook changes tracked files",
}

// finish verifies a checkout and makes it survive a power cut, and only then forgets that it was in progress.
func finish(ctx context.Context, before situation, p plan, run Unfinished) error {
	t := before.Tree
	stamp, _ := disk.Lstat(filepath.Join(t.Git, "index")) // a zero one matches no later one
	refs := t.refsStamp()
	entries, err := readIndex(ctx, t)
	if err != nil {
		return err
	}
	found := takeSurvey(t, entries)
	before, staged, err := before.afterwards(ctx, entries, found, run.To)
	if err == nil && len(found.untracked) > 0 {
		err = removeUntracked(ctx, t, found.untracked, staged)
	}
	if err != nil {
		return err
	}
	// One waits for the disk while the other reads the tree.
	var flushing sync.WaitGroup
	var flushErr error
	var written []string
	files := viewOf(t)
	// A removal has to reach the disk too.
	for _, name := range slices.Concat(slices.Collect(maps.Keys(p.due)), p.remove, p.setAside, found.untracked) {
		for !files.hasDirectory(path.Dir(name)) {
			name = path.Dir(name)
		}
		written = append(written, name)
	}
	for name, file := range staged {
		if _, listed := p.due[name]; !listed && !file.Skipped {
			written = append(written, name)
		}
	}
	flushing.Go(func() { flushErr = flush(ctx, t, written) })
	err = verify(ctx, before, p, staged, run.To)
	if flushing.Wait(); err != nil || flushErr != nil {
		return cmp.Or(err, flushErr)
	}
	if err = before.sparse.finish(t); err == nil && before.sparse.changes {
		err = flush(ctx, t, nil)
	}
	if err == nil {
		err = t.Progress.finish(t)
	}
	t.noteCheckout(before, staged, settled{Commit: run.To, Index: shelf.Digest(stampText(stamp)), Refs: refs})
	return err
}

// verify checks that HEAD is the commit, and that its files are in the work tree: git checkout exits 0 even
// if it could not write or remove some. Under Keep, a file that was not due may hold an edit.
func verify(ctx context.Context, before situation, p plan, staged index, commit string) error {
	t := before.Tree
	stored := gitdir.ReadLine(filepath.Join(t.Git, "HEAD"))
	if branch, isOnBranch := strings.CutPrefix(stored, "ref: "); isOnBranch {
		stored = gitdir.ReadLine(filepath.Join(t.Common, branch))
	}
	if stored != commit { // or else it is packed, or in a reftable
		if head, err := t.commitOf(ctx, "HEAD"); err != nil || head != commit {
			return cmp.Or[error](err, gitfail.Cause{Text: "another git moved HEAD meanwhile", Remedy: gitfail.Retry, External: true})
		}
	}
	files, names := viewOf(t), maps.Clone(p.due)
	for name := range before.target {
		names[name] = names[name] || t.Mode >= Discard
	}
	var wrong []string
	unsure := map[string][]entry{}
	for name, isDue := range names {
		if !isDue {
			continue
		}
		file, exists := files.stat(name)
		switch wanted := before.wanted(name); {
		case staged.at(name) != before.target[name]:
			wrong = append(wrong, name)
		case wanted == entry{} || staged[name].Skipped && before.sparse.isPersons:
			// Git forgets a file that it could not remove, and Terraform would still read it.
			hadToGo := p.due[name] && before.head[name].isFile() && !before.sparse.isPersons &&
				!before.wasUntracked(name) && !before.dropsUntracked(name)
			if hadToGo && exists && !file.Mode.IsDir() {
				wrong = append(wrong, name)
			}
		case !exists || file.Mode.IsDir() != (wanted.mode == gitlinkMode) || staged[name].Skipped:
			wrong = append(wrong, name)
		case wanted.isFile() && !staged[name].Describes(file):
			unsure[name] = []entry{wanted}
		}
	}
	right, err := identify(ctx, t, files, unsure)
	for name := range unsure {
		if right[name] == (entry{}) {
			wrong = append(wrong, name)
		}
	}
	if err = cmp.Or(err, files.err); err == nil && len(wrong) > 0 {
		err = fmt.Errorf("%q and %d more are wrong, since %w", slices.Min(wrong), len(wrong)-1, ErrIncomplete)
		// Here they are known to be wrong. The next Sync could take them for edits.
		_ = setAside(ctx, t, slices.DeleteFunc(wrong, func(name string) bool { // on a full disk, it goes by their times
			file, exists := files.stat(name)
			return !exists || file.Mode.IsDir()
		}))
	}
	return err
}
