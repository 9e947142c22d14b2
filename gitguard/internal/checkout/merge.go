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
	"github.com/procsafe/procsafe/internal/atomicfile"
	"github.com/procsafe/procsafe/internal/gitfail"
)

const (
	mergeHeadRef = ownRefs + "merge-head"
	mergedRef    = ownRefs + "merged"

	// Each round of deepening costs a trip to the server, so they grow fast.
	deepenBy, deepenTimes, deepest = 16, 4, 10_000
)

// FetchForMerge returns the commits of rev and of mergeRev, which comes from the
// fork unless that is "", with as much history as their merge depends on.
func FetchForMerge(ctx context.Context, t Tree, remote Remote, rev, fork, mergeRev string) (base, head string, err error) {
	for {
		if base, head, err = fetchPair(ctx, t, remote, want{rev, TargetRef}, fork, want{mergeRev, mergeHeadRef}); err != nil {
			return "", "", err
		}
		if remote.Depth == 0 {
			return base, head, nil
		}
		if enough, err := hasMergeBase(ctx, t, base, head); enough || err != nil {
			return base, head, err
		}
		if remote.Depth = remote.Depth*deepenTimes + deepenBy; remote.Depth > deepest {
			remote.Depth = 0
		}
	}
}

func fetchPair(ctx context.Context, t Tree, remote Remote, base want, fork string, head want) (string, string, error) {
	isID := func(w want) bool { return gitdir.IsObjectID(strings.ToLower(w.rev)) }
	if fork == "" && !isID(base) && !isID(head) {
		both, err := fetchAll(ctx, t, remote, base, head)
		if err != nil {
			return "", "", err
		}
		return both[0], both[1], nil
	}
	first, err := fetchAll(ctx, t, remote, base)
	if err != nil {
		return "", "", err
	}
	remote.Fork = fork
	second, err := fetchAll(ctx, t, remote, head)
	if err != nil {
		return "", "", err
	}
	return first[0], second[0], nil
}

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
	private.Dir, private.explicit = atomicfile.TempPath(t.Git), true
	defer os.RemoveAll(private.Dir) // or else the next Sync sweeps it
	if err := writeAttributes(ctx, t, base, private.Dir); err != nil {
		return "", err
	}
	out, err := private.run(ctx, Call{
		Args: []string{"merge-tree", "--write-tree", "--no-messages", base, head},
		Env:  []string{"GIT_ATTR_NOSYSTEM=1", "GIT_INDEX_FILE=" + filepath.Join(private.Dir, ".git")}, Config: mergeSettings,
	})
	tree, _, _ := strings.Cut(out, "\n")
	switch {
	case ExitStatus(err) == 1 && gitdir.IsObjectID(tree) && !CauseOf(err).External:
		return "", gitfail.Conflict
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
	object := fmt.Sprintf("tree %s\nparent %s\nparent %s\nauthor %s\ncommitter %s\n\nMerge %s into %s\n", tree, base, head, who, who, head, base)
	commit, err := t.feed(ctx, object, "hash-object", "-t", "commit", "-w", "--stdin")
	if commit = strings.TrimSpace(commit); err == nil {
		_, err = t.git(ctx, "update-ref", mergedRef, commit)
	}
	return commit, err
}
