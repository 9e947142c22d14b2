package gitguard

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/procsafe/procsafe/gitguard/internal/failure"
	"github.com/procsafe/procsafe/gitguard/internal/gitdir"
)

type submodule struct {
	tree
	path   string // in its parent
	commit string
}

// updateSubmodules goes down one level at a time, and mends each before git
// meets it. Git does the cloning, so its rules on protocols and paths hold.
func (s *syncer) updateSubmodules(ctx context.Context, parent tree) error {
	submodules, err := s.listSubmodules(ctx, parent)
	if len(submodules) == 0 {
		return err
	}
	var trees []tree
	pathspecs := []string{"--"}
	for _, sub := range submodules {
		trees, pathspecs = append(trees, sub.tree), append(pathspecs, ":(literal)"+sub.path)
		if err := s.mendSubmodule(ctx, parent, sub); err != nil {
			return err
		}
	}
	if _, err := s.in(ctx, parent, append([]string{"submodule", "--quiet", "sync"}, pathspecs...)...); err != nil {
		return err
	}
	for _, sub := range submodules {
		if err := s.readySubmodule(ctx, sub); err != nil {
			return err
		}
	}

	update := []string{"-c", "fetch.prune=true", "-c", "fetch.recurseSubmodules=false", "-c", "submodule.recurse=false",
		"submodule", "--quiet", "update", "--init", "--checkout"}
	if s.src.Force {
		update = append(update, "--force")
	}
	if _, err := s.in(ctx, parent, slices.Concat(update, s.depth(), pathspecs)...); err != nil {
		return err
	}
	if err := s.progress.finishCheckouts(trees...); err != nil {
		return err
	}
	for _, t := range trees {
		if !gitdir.Exists(filepath.Join(t.dir, ".git")) {
			continue // the caller's config has made it inactive
		}
		if err := s.removeUntracked(ctx, t); err != nil {
			return err
		}
		if err := s.updateSubmodules(ctx, t); err != nil {
			return err
		}
	}
	return nil
}

// listSubmodules returns the gitlinks that .gitmodules names and does not exempt.
func (s *syncer) listSubmodules(ctx context.Context, parent tree) ([]submodule, error) {
	if info, _, ok := lstatInTree(parent, ".gitmodules"); !ok || !info.Mode().IsRegular() {
		return nil, nil
	}
	out, err := s.in(ctx, parent, "config", "--file", ".gitmodules", "-z", "--get-regexp", `^submodule\..*\.(path|update)$`)
	if err != nil && exitStatus(err) != 1 {
		return nil, err
	}
	settings := map[string]string{}
	for _, setting := range splitZ(out) {
		key, value, _ := strings.Cut(strings.TrimPrefix(setting, "submodule."), "\n")
		settings[key] = value
	}
	index, err := s.listIndex(ctx, parent)
	if err != nil {
		return nil, err
	}
	var submodules []submodule
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		name, isPath := strings.CutSuffix(key, ".path")
		place := settings[key]
		if !isPath || index[place].mode != gitlinkMode || settings[name+".update"] == "none" {
			continue
		}
		dir, git := filepath.Join(parent.dir, place), filepath.Join(parent.Git, "modules", name)
		if !staysInTree(parent, place) || !filepath.IsLocal(name) || path.Clean(name) != strings.TrimSuffix(name, "/") ||
			name == "." || gitdir.RealPath(dir) != dir || gitdir.RealPath(git) != git {
			return nil, fmt.Errorf("a submodule of %s has a name or a path that leads elsewhere", parent.dir)
		}
		if info, err := os.Lstat(filepath.Join(dir, ".git")); err == nil && info.IsDir() {
			git = filepath.Join(dir, ".git") // it was cloned in place
		}
		submodules = append(submodules, submodule{
			tree: tree{Layout: gitdir.Layout{Git: git, Common: git}, dir: dir, name: path.Join(parent.name, place)},
			path: place, commit: index[place].object,
		})
	}
	return submodules, nil
}

// mendSubmodule leaves a submodule either usable or not yet cloned.
func (s *syncer) mendSubmodule(ctx context.Context, parent tree, sub submodule) error {
	if err := os.MkdirAll(sub.dir, 0o777); err != nil {
		return err
	}
	gitfile := filepath.Join(sub.dir, ".git")
	if sub.Git == gitfile && sub.Complete() {
		return s.mend(ctx, sub.tree)
	}
	if sub.Git == gitfile {
		return fmt.Errorf("%s is not a git directory: remove it", gitfile)
	}
	usable, err := s.isCloned(ctx, sub)
	if err != nil {
		return err
	}
	found, err := gitdir.Resolve(sub.dir)
	connected := err == nil && found.Git == sub.Git
	if err == nil && !connected && !found.Bare && !s.src.Force {
		return fmt.Errorf("%s leads to another repository than the submodule's: remove it, or set Source.Force", gitfile)
	}
	files, _ := os.ReadDir(sub.dir) // git reports a directory that it cannot read
	switch {
	case usable && connected:
		return nil
	case !usable && !gitdir.Exists(sub.Git) && (len(files) == 0 || !s.src.Force && !gitdir.Exists(gitfile)):
		return nil
	}
	return s.alone(ctx, []string{sub.Git}, func() error { return s.resetSubmodule(ctx, parent, sub, usable) })
}

// isCloned reports whether the clone got as far as a commit.
func (s *syncer) isCloned(ctx context.Context, sub submodule) (bool, error) {
	if !sub.Complete() {
		return false, nil
	}
	if err := s.mend(ctx, sub.tree); err != nil || !sub.Complete() {
		return false, err
	}
	if err := s.dropBrokenRefs(ctx, sub.tree); err != nil {
		return false, err
	}
	head, err := s.commitOf(ctx, sub.tree, "HEAD")
	if causeOf(err) == failure.NoRepository {
		return false, nil
	}
	if head == "" && err == nil && !s.src.Force {
		return s.holdsWork(ctx, sub.tree)
	}
	return head != "" && !s.reclone, err
}

// holdsWork reports whether a submodule has anything staged, stashed or on a
// branch. That it has an index shows nothing: git writes an empty one when it
// tries a failed clone again.
func (s *syncer) holdsWork(ctx context.Context, t tree) (bool, error) {
	index, err := s.listIndex(ctx, t)
	if len(index) > 0 || err != nil {
		return true, err
	}
	ref, err := s.in(ctx, t, "for-each-ref", "--count=1", "refs/heads/", "refs/stash", savedRefs)
	return ref != "", err
}

func (s *syncer) resetSubmodule(ctx context.Context, parent tree, sub submodule, usable bool) error {
	const reason = "the submodule was half-made"
	gitfile := filepath.Join(sub.dir, ".git")
	if usable {
		// An index without its files would make them look deleted on purpose.
		if files, _ := os.ReadDir(sub.dir); !slices.ContainsFunc(files, func(file fs.DirEntry) bool { return file.Name() != ".git" }) {
			if err := s.discard(ctx, sub.Git, filepath.Join(sub.Git, "index"), "the submodule's directory was empty"); err != nil {
				return err
			}
		}
		target, err := filepath.Rel(sub.dir, sub.Git)
		if err != nil {
			return err
		}
		return s.rewrite(ctx, gitfile, "gitdir: "+filepath.ToSlash(target), "it did not lead to the submodule's git directory")
	}
	if !gitdir.IsOwnGitDir(parent.Git, sub.Git) {
		return fmt.Errorf("the git directory of the submodule %s overlaps another's", sub.dir)
	}
	leftover := gitfile
	if s.src.Force {
		leftover = sub.dir
	}
	if err := s.discard(ctx, parent.dir, leftover, reason); err != nil {
		return err
	}
	// HEAD goes first, so that a removal which is cut off leaves it half-made.
	if gitdir.Exists(filepath.Join(sub.Git, "HEAD")) {
		if err := removeBelow(parent.Git, filepath.Join(sub.Git, "HEAD"), (*os.Root).Remove); err != nil {
			return err
		}
	}
	if err := s.discard(ctx, parent.Git, sub.Git, reason); err != nil {
		return err
	}
	return os.MkdirAll(sub.dir, 0o777)
}

// readySubmodule is what comes before any checkout.
func (s *syncer) readySubmodule(ctx context.Context, sub submodule) error {
	if !sub.Complete() {
		s.progress.complete(sub.tree)
	} else if err := s.restoreObjects(ctx, sub.tree); err != nil {
		return err
	}
	if err := s.beginCheckout(ctx, sub.tree, sub.commit); err != nil {
		return err
	}
	if s.progress.Checkouts[sub.name].From == "" { // HEAD stays, or there is none to lose
		return nil
	}
	return s.keepLocalCommits(ctx, sub.tree)
}
