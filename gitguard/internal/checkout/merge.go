package checkout

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/procsafe/procsafe/gitguard/internal/gitdir"
	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/internal/gitfail"
)

const (
	mergeHeadRef = ownRefs + "merge-head"
	mergedRef    = ownRefs + "merged"

	// Each round of deepening costs a trip to the server, so they grow fast.
	deepenBy, deepenTimes, deepest = 16, 4, 10_000
)

// FetchForMerge adds the revision to merge, which comes from the fork unless that is "", to the base that
// [Fetch] has brought. It fetches as much history as their merge depends on.
func FetchForMerge(ctx context.Context, t Tree, remote Remote, offer Offer, fork, base string) (head string, err error) {
	for {
		forked := remote
		forked.Fork = fork
		if head, err = fetchOne(ctx, t, forked, offer.Merge, mergeHeadRef, base); err != nil {
			return "", err
		}
		if remote.Depth == 0 {
			return head, nil
		}
		if enough, err := hasMergeBase(ctx, t, base, head); enough || err != nil {
			return head, err
		}
		if remote.Depth = remote.Depth*deepenTimes + deepenBy; remote.Depth > deepest {
			remote.Depth = 0
		}
		if _, err := fetchOne(ctx, t, remote, offer.Rev, TargetRef, ""); err != nil {
			return "", err
		}
	}
}

// FetchLFS gets the fork's large files, which a checkout asks only origin for. It fails for those that
// the fork lacks, and the checkout says if origin does too.
func FetchLFS(ctx context.Context, t Tree, fork, head string) {
	if fork != "" && t.style.getsLFS {
		_, _ = t.withLoginOfFork().git(ctx, "lfs", "fetch", fork, head)
	}
}

// A Conflict names the files that cannot be merged.
type Conflict struct{ Paths []string }

func (Conflict) Error() string { return gitfail.Conflict.Error() }
func (Conflict) Unwrap() error { return gitfail.Conflict }

// hasMergeBase wants more than some common ancestor. Where the history above it
// is cut, a better one may be hidden, and the result would depend on the depth.
func hasMergeBase(ctx context.Context, t Tree, base, head string) (bool, error) {
	cut, err := isCutShort(ctx, t, "rev-list", base+"..."+head, "--")
	return !cut, err
}

// mergeSettings keep the user's config out of the result.
var mergeSettings = []string{
	"merge.renames=true", "merge.renameLimit=7000", "merge.directoryRenames=conflict", "merge.renormalize=false",
	"merge.default=text", "core.attributesFile=" + os.DevNull,
}

// Merge returns a commit that merges head into base, and depends on nothing but
// those two. It touches no work tree, so a conflict leaves nothing behind.
func Merge(ctx context.Context, t Tree, base, head string) (string, error) {
	// Git reads merge attributes from the work tree, which may be at any commit.
	private := t
	private.Dir, private.explicit = disk.TempPath(t.Git), true
	defer os.RemoveAll(private.Dir) // or else the next Sync sweeps it
	if err := writeAttributes(ctx, t, base, private.Dir); err != nil {
		return "", err
	}
	out, err := private.run(ctx, Call{
		Args: []string{"merge-tree", "--write-tree", "--no-messages", "--name-only", "-z", base, head},
		Env:  []string{"GIT_ATTR_NOSYSTEM=1", "GIT_INDEX_FILE=" + filepath.Join(private.Dir, ".git")}, Config: mergeSettings,
	})
	tree, conflicted, _ := strings.Cut(out, "\x00")
	switch {
	case ExitStatus(err) == 1 && gitdir.IsObjectID(tree) && !CauseOf(err).External:
		return "", Conflict{splitZ(conflicted)}
	case ExitStatus(err) == 129:
		return "", fmt.Errorf("%w (%w)", refusal("Source.Merge needs git 2.38 or later"), errors.ErrUnsupported)
	case err != nil:
		return "", err
	}
	return commitMerge(ctx, t, tree, base, head)
}

func writeAttributes(ctx context.Context, t Tree, commit, dir string) error {
	files, err := listCommit(ctx, t, commit)
	if err = errors.Join(err, os.Mkdir(dir, 0o777)); err != nil {
		return err
	}
	for name, file := range files {
		if path.Base(name) != ".gitattributes" || !file.isFile() || !filepath.IsLocal(name) {
			continue
		}
		content, err := t.feed(ctx, "", "cat-file", "blob", file.object)
		if err == nil {
			err = os.MkdirAll(filepath.Join(dir, path.Dir(name)), 0o777)
		}
		if err == nil {
			err = os.WriteFile(filepath.Join(dir, name), []byte(content), 0o666)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// commitMerge writes the object itself: git commit-tree would bring in the
// user's identity, encoding and signature. Its time is the later parent's.
func commitMerge(ctx context.Context, t Tree, tree, base, head string) (string, error) {
	out, err := t.git(ctx, "rev-list", "--timestamp", "--no-walk", base, head, "--")
	if err != nil {
		return "", err
	}
	times := []uint64{0}
	for line := range strings.Lines(out) {
		seconds, _ := strconv.ParseUint(strings.Fields(line)[0], 10, 63) // git prints a number
		times = append(times, seconds)
	}
	who := fmt.Sprintf("procsafe <procsafe@invalid> %d +0000", slices.Max(times))
	object := fmt.Sprintf("tree %s\nparent %s\nparent %s\nauthor %s\ncommitter %s\n\nMerge %s into %s\n",
		tree, base, head, who, who, head, base)
	commit, err := t.feed(ctx, object, "hash-object", "-t", "commit", "-w", "--stdin")
	if commit = strings.TrimSpace(commit); err == nil {
		updates := []string{"update " + mergedRef + " " + commit}
		for _, v := range t.record.Visits {
			if v.Commit == head && strings.HasSuffix(v.Name, " "+base) { // one that is retained
				updates = append(updates, "update "+v.ref(t)+" "+commit)
			}
		}
		err = updateRefs(ctx, t, updates)
	}
	return commit, err
}
