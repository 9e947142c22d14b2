package checkout

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/procsafe/procsafe/gitguard/internal/gitdir"
	"github.com/procsafe/procsafe/internal/atomicfile"
	"github.com/procsafe/procsafe/internal/gitfail"
)

// displacedDirectory, in the git directory, receives untracked files whose path a commit takes.
const displacedDirectory = "procsafe.displaced"

// clearTheWay protects what git checkout would overwrite without asking: the
// files of a submodule that the commit replaces and, with --force, untracked ones.
func clearTheWay(ctx context.Context, t Tree, changes []change) error {
	for _, c := range changes {
		if c.head.mode == gitlinkMode && c.other.mode != gitlinkMode {
			replaced := slices.ContainsFunc(changes, func(next change) bool { return next.other != entry{} && clash(next.path, c.path) })
			if err := vacateSubmodule(ctx, t, c, replaced); err != nil {
				return err
			}
		}
	}
	if t.Mode == Keep {
		return nil
	}
	if t.Mode == Discard {
		untracked, err := untrackedInTheWay(t, changes)
		if err == nil {
			err = displace(ctx, t, untracked...)
		}
		if err != nil {
			return err
		}
	}
	return loosenDropped(t, changes)
}

// loosenDropped prepares the files that the commit drops, since git forgets one
// that it cannot remove. An edited one goes now: afterwards nothing could tell it
// from an untracked file.
func loosenDropped(t Tree, changes []change) error {
	open := sync.OnceFunc(func() { openDirectories(t.Dir, t.Git) })
	for _, c := range changes {
		if !c.head.isFile() || c.other != (entry{}) {
			continue
		}
		info, full, err := lstatInTree(t, c.path)
		if err != nil {
			return err
		}
		if info == nil || info.IsDir() {
			continue
		}
		if parent, err := os.Stat(filepath.Dir(full)); err == nil && parent.Mode()&0o200 == 0 {
			open()
		}
		if !holdsBlob(t, c.path, c.head) {
			if err := gitdir.RemoveBelow(t.Dir, full, (*os.Root).Remove); err != nil {
				return err
			}
		}
	}
	return nil
}

// vacateSubmodule removes the files of a submodule that the commit drops. Git
// would leave them, or mix them with those of a directory in their place.
func vacateSubmodule(ctx context.Context, t Tree, c change, replaced bool) error {
	info, dir, err := lstatInTree(t, c.path)
	if info == nil || !info.IsDir() {
		return err
	}
	if t.Mode != Force {
		switch untouched, err := isUntouchedSubmodule(ctx, t, dir); {
		case err != nil:
			return err
		case untouched:
		case !replaced:
			return nil
		case t.Mode == Discard:
			return displace(ctx, t, c.path)
		default:
			return fmt.Errorf("the commit replaces the submodule %q, where %w", c.path, gitfail.LocalChanges)
		}
	}
	// In one step: a part of the files would pass for deletions by a person.
	trash := atomicfile.TempPath(filepath.Dir(t.Progress.path))
	if err := os.Rename(dir, trash); err != nil {
		return err
	}
	return errors.Join(os.Mkdir(dir, 0o777), removeTree(trash))
}

// isUntouchedSubmodule reports whether all in dir can be had again from a git
// directory that lies elsewhere.
func isUntouchedSubmodule(ctx context.Context, parent Tree, dir string) (bool, error) {
	if files, err := os.ReadDir(dir); len(files) == 0 || err != nil {
		return err == nil, err
	}
	layout, err := gitdir.Resolve(dir)
	if err != nil || gitdir.Within(dir, layout.Git) {
		return false, nil //nolint:nilerr // without its repository, any file may be a person's
	}
	sub := parent
	sub.Layout, sub.Dir, sub.explicit = layout, dir, true
	status, err := sub.git(ctx, "status", "--porcelain", "--ignored", "--untracked-files=normal", "--ignore-submodules=all")
	if status != "" || err != nil {
		return false, err
	}
	index, err := listIndex(ctx, sub)
	for name, nested := range index {
		if nested.mode == gitlinkMode && err == nil {
			if untouched, err := isUntouchedSubmodule(ctx, sub, filepath.Join(dir, name)); !untouched {
				return false, err
			}
		}
	}
	return err == nil, err
}

// untrackedInTheWay returns the files at, above or below a path that the
// checkout adds. A tracked one there is among the changes itself.
func untrackedInTheWay(t Tree, changes []change) (untracked []string, err error) {
	seen := map[string]bool{}
	for _, c := range changes {
		seen[c.path] = c.head.isFile()
	}
	note := func(name string, file fs.DirEntry, err error) error {
		if err == nil && !file.IsDir() && !seen[name] {
			seen[name], untracked = true, append(untracked, name)
		}
		return err
	}
	for _, c := range changes {
		if c.head.isFile() || c.other == (entry{}) {
			continue
		}
		for name := c.path; name != "." && err == nil; name = path.Dir(name) {
			var info fs.FileInfo
			switch info, _, err = lstatInTree(t, name); {
			case info == nil:
				continue
			case !info.IsDir():
				err = note(name, fs.FileInfoToDirEntry(info), nil)
			case name == c.path && c.other.isFile():
				err = fs.WalkDir(os.DirFS(t.Dir), name, note)
			}
			break
		}
	}
	return untracked, err
}

// displace moves files or directories into the git directory. It refuses a
// Terraform state: without it, the next plan would make everything anew.
func displace(ctx context.Context, t Tree, names ...string) error {
	for _, name := range names {
		err := filepath.WalkDir(filepath.Join(t.Dir, name), func(file string, _ fs.DirEntry, err error) error {
			if err == nil && strings.HasSuffix(file, ".tfstate") && filepath.Base(filepath.Dir(file)) != ".terraform" {
				return fmt.Errorf("the commit would replace the state %q: %w", file, gitfail.LocalChanges)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	dir := filepath.Join(t.Git, displacedDirectory, time.Now().UTC().Format("20060102T150405.000Z"))
	for _, name := range names {
		from, to := filepath.Join(t.Dir, name), filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(to), 0o777); err != nil {
			return err
		}
		if err := os.Rename(from, to); err != nil {
			return err
		}
		t.Log.WarnContext(ctx, "moved an untracked file out of the commit's way", "path", from, "to", to)
	}
	return nil
}

// removeFalseEdits removes the files that git calls edited though they are as
// it wrote them, as after a change of .gitattributes, and returns their names.
// It removes none if a real edit is in the way too.
func removeFalseEdits(ctx context.Context, t Tree, changes []change) (removed []string, err error) {
	out, err := t.git(ctx, "diff", "--name-only", "--no-renames", "--no-relative", "--ignore-submodules", "--diff-filter=M", "-z")
	if err != nil {
		return nil, err
	}
	edited := setOf(splitZ(out))
	for _, c := range changes {
		if edited[c.path] {
			if same, err := isVersion(ctx, t, c.path, c.head); !same {
				return nil, err
			}
			removed = append(removed, c.path)
		}
	}
	for _, name := range removed {
		if err := gitdir.RemoveBelow(t.Dir, filepath.Join(t.Dir, name), (*os.Root).Remove); err != nil {
			return nil, err
		}
	}
	return removed, nil
}
