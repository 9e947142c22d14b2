package checkout

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/procsafe/procsafe/gitguard/internal/gitdir"
	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/internal/gitfail"
)

// The git directory holds the lease, so it stays, and its contents are swapped.
// Which of these exist in it tells how far that has come.
const (
	rebuiltDirectory = "procsafe.rebuilt" // the new repository, complete: the swap is decided
	leavingDirectory = "procsafe.leaving" // receives the old contents
	damagedDirectory = "procsafe.damaged" // the same once it has them all; it stays, for a person
)

// IsDamaged asks git whether it can read the repository's config, refs, index
// and history. No list of known damage decides that.
func IsDamaged(ctx context.Context, t Tree) bool {
	for _, probe := range [][]string{
		{"for-each-ref", "--count=1"}, {"ls-files", "--unmerged"}, {"rev-parse", "--show-toplevel"},
		{"fsck", "--connectivity-only", "--no-dangling", "--no-reflogs", "--no-progress"},
	} {
		if _, err := t.git(ctx, probe...); err != nil {
			return saidNo(err) || gitfail.Crashed(err)
		}
	}
	return false
}

// carriedSettings are those that it may take to reach the remote.
var carriedSettings = regexp.MustCompile(`^(http|credential|url|lfs|filter|user|protocol)\.|^core\.(sshcommand|askpass)$`)

// PrivateTree returns an empty tree inside the git directory of a damaged one,
// in which to build its replacement. The caller removes its Dir.
func PrivateTree(ctx context.Context, damaged Tree) (Tree, error) {
	worktrees, _ := os.ReadDir(filepath.Join(damaged.Git, "worktrees")) // unreadable: the swap fails on it
	if damaged.Git != filepath.Join(damaged.Dir, ".git") || damaged.Git != damaged.Common || len(worktrees) > 0 {
		return Tree{}, refusal("the repository is damaged, and cannot be rebuilt " +
			"because other work trees use it or its git directory is elsewhere: remove it")
	}
	private := damaged
	private.Dir, private.Mode, private.explicit = disk.TempPath(damaged.Git), Force, true
	private.Git = filepath.Join(private.Dir, ".git")
	private.Common, private.record = private.Git, &record{}
	err := os.MkdirAll(private.Git, 0o777)
	if err == nil {
		private.Progress, err = LoadProgress(private.Git)
	}
	if err != nil {
		return private, err
	}
	old, err := readSettings(ctx, private, damaged.configFile())
	if saidNo(err) {
		return private, nil
	}
	for key, values := range old {
		if err == nil && carriedSettings.MatchString(key) {
			err = settings{}.set(ctx, private, key, values...)
		}
	}
	return private, err
}

// Remove deletes a tree that [PrivateTree] returned. The next Sync sweeps what stays.
func Remove(private Tree) {
	if private.Dir != "" {
		_ = disk.RemoveTree(private.Dir)
	}
}

// A Synced is a tree that has been verified at a commit.
type Synced struct {
	Tree
	Commit string
}

// Replace puts the repository of a private tree in place of the damaged one.
// built is that tree, and then its submodules. The next [CheckOut] of each
// replaces its files.
func Replace(ctx context.Context, damaged Tree, built []Synced) error {
	private := built[0]
	var dropped []string
	for _, tree := range built {
		files, err := droppedFiles(ctx, damaged, private.Git, tree)
		if err != nil {
			return err
		}
		dropped = append(dropped, files...)
	}
	return damaged.Guard.Alone(ctx, []string{damaged.Git}, func() error {
		now, err := disk.Now(damaged.Git)
		if err != nil {
			return err
		}
		progress := damaged.Progress
		clear(progress.Checkouts)
		clear(progress.Incomplete)
		clear(progress.LostHeads)
		for _, tree := range built {
			progress.Checkouts[tree.Name] = Unfinished{To: tree.Commit, Since: now.UTC(), AnyFile: true}
		}
		if err := errors.Join(progress.save(), disk.RemoveTree(filepath.Join(damaged.Git, damagedDirectory))); err != nil {
			return err
		}
		files := viewOf(damaged)
		for _, name := range dropped {
			if file, exists := files.stat(name); exists && !file.Mode.IsDir() {
				files.fail(removeFile(damaged, name))
			}
		}
		if files.err != nil {
			return files.err
		}
		if err := moveDurably(private.Git, filepath.Join(damaged.Git, rebuiltDirectory)); err != nil {
			return err
		}
		return swap(damaged)
	})
}

// droppedFiles returns the files that the damaged repository tracked and the new
// one does not. Under Discard they would stay as untracked, and Terraform would read them.
func droppedFiles(ctx context.Context, damaged Tree, privateGit string, built Synced) (dropped []string, err error) {
	inner, _ := filepath.Rel(privateGit, built.Git) // the one lies in the other
	git := filepath.Join(damaged.Git, inner)
	if damaged.Mode == Force || !disk.Exists(git) {
		return nil, nil
	}
	old, err := trackedBy(ctx, built, git)
	if err != nil {
		return nil, err
	}
	current, err := listCommit(ctx, built.Tree, built.Commit)
	for _, name := range slices.Sorted(maps.Keys(old)) {
		if current[name] == (entry{}) {
			dropped = append(dropped, filepath.ToSlash(filepath.Join(built.Name, name)))
		}
	}
	return dropped, err
}

// trackedBy reads what is left of a damaged git directory with a sound one's help.
func trackedBy(ctx context.Context, sound Synced, git string) (listing, error) {
	if has, _ := gitdir.HasIndex(git); has { // else HEAD may tell
		if staged, err := gitdir.ReadIndex(filepath.Join(git, "index"), len(sound.Commit)); err == nil {
			return indexOf(staged).listing(), nil
		}
	}
	heads := append([]string{gitdir.ReadLine(filepath.Join(git, "HEAD"))}, gitdir.PastValues(git, "HEAD", 1)...)
	i := slices.IndexFunc(heads, gitdir.IsObjectID)
	if i < 0 && !disk.Exists(filepath.Join(git, "index")) && !disk.Exists(filepath.Join(git, upkeepName)) {
		return nil, nil // nothing was ever checked out
	}
	if i >= 0 {
		_, err := sound.git(ctx, slices.Concat(fetchCommand, []string{"--no-tags", "origin", heads[i]})...)
		if err == nil {
			return listCommit(ctx, sound.Tree, heads[i])
		} else if CauseOf(err).Transient() {
			return nil, err
		}
	}
	return nil, refusal("the repository is so damaged that its tracked files cannot be told from the others: set Source.Force, or remove it")
}

// FinishReplacing completes a swap that was cut off.
func FinishReplacing(ctx context.Context, t Tree) error {
	if present, err := disk.Present(filepath.Join(t.Git, rebuiltDirectory)); !present {
		return err
	}
	return t.Guard.Alone(ctx, nil, func() error { return swap(t) })
}

func swap(t Tree) error {
	rebuilt, leaving, damaged := filepath.Join(t.Git, rebuiltDirectory), filepath.Join(t.Git, leavingDirectory), DamagedCopy(t)
	hasLeft, err := disk.Present(damaged)
	if !hasLeft && err == nil {
		if err = os.MkdirAll(leaving, 0o777); err == nil {
			err = moveContents(t, t.Git, leaving)
		}
		if err == nil {
			err = moveDurably(leaving, damaged)
		}
	}
	if err == nil {
		err = moveContents(t, rebuilt, t.Git)
	}
	if err == nil {
		err = moveDurably(rebuilt, disk.TempPath(t.Git))
	}
	if err != nil {
		return fmt.Errorf("putting the rebuilt repository in place: %w", err)
	}
	return nil
}

// moveContents leaves the user's hooks, the lease and procsafe's records where they are.
func moveContents(t Tree, from, to string) error {
	entries, err := os.ReadDir(from)
	for _, entry := range entries {
		name := entry.Name()
		path := filepath.Join(t.Git, name)
		if name == "hooks" || strings.Contains(name, "procsafe") || strings.HasPrefix(path, t.Lease) || disk.Within(path, t.Lease) {
			continue
		}
		// A git that ran after a crash may have made one of that name.
		if err := disk.RemoveTree(filepath.Join(to, name)); err != nil {
			return err
		}
		if err := os.Rename(filepath.Join(from, name), filepath.Join(to, name)); err != nil {
			return err
		}
	}
	return errors.Join(err, disk.FlushDir(to))
}

func moveDurably(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	return disk.FlushDir(filepath.Dir(to))
}

// DamagedCopy returns where the newest damaged repository is kept.
func DamagedCopy(t Tree) string { return filepath.Join(t.Git, damagedDirectory) }
