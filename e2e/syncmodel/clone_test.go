//go:build linux

package syncmodel

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// A clone is what plain git gives in a new directory.
type clone struct {
	conflict   bool
	parents    []string // the commit, or the two that are merged
	tree       listing  // without the submodules' trees
	files      listing
	cone       string
	submodules bool
}

// paths returns all that the commit takes, in or outside the cone, but for the directories of submodules.
func (c *clone) paths() []string {
	return slices.Concat(c.files.paths(), slices.DeleteFunc(c.tree.paths(), c.isSubmodule))
}

func (c *clone) isSubmodule(path string) bool { return c.tree[path].mode == gitlink }

func (c *clone) gitlinks() []string {
	return slices.DeleteFunc(c.tree.paths(), func(path string) bool { return !c.isSubmodule(path) })
}

// ignores reports whether the path is inside a submodule that was not asked for, or lies outside the cone.
func (c *clone) ignores(path string) bool {
	return slices.ContainsFunc(c.gitlinks(), func(dir string) bool {
		return path != dir && within(path, dir) && !c.files.has(dir+"/main.tf") // every library has that file
	})
}

// freshClone returns nil if plain git cannot do it either, as when a merge has garbled .gitmodules.
func (w *world) freshClone(parents []string, cone string, submodules bool) *clone {
	key := fmt.Sprint(parents, cone, submodules)
	c, known := w.clones[key]
	if !known {
		c = &clone{parents: parents, cone: cone, submodules: submodules}
		if err := w.fill(c); err != nil {
			if len(parents) == 1 {
				w.check(err)
			}
			w.logf("  plain git fails: %v", err)
			c = nil
		}
		w.clones[key] = c
	}
	return c
}

func (w *world) fill(c *clone) error {
	dir := filepath.Join(w.home, "fresh")
	defer os.RemoveAll(dir)
	w.must(w.home, "clone", "--quiet", "--shared", "--no-checkout", "--origin=origin", w.remote.dir, dir)
	id := c.parents[0]
	if len(c.parents) == 2 {
		tree, err := w.git(dir, "merge-tree", "--write-tree", id, c.parents[1])
		if c.conflict = err != nil && tree != ""; c.conflict {
			return nil
		} else if err != nil {
			return err
		}
		id = w.must(dir, "commit-tree", "-m", "merge", tree)
	}
	if c.cone != "" {
		w.must(dir, append([]string{"sparse-checkout", "set", "--cone", "--skip-checks"}, strings.Split(c.cone, ",")...)...)
	}
	if _, err := w.git(dir, "checkout", "--quiet", "--force", "--no-recurse-submodules", "--detach", id); err != nil {
		return err
	}
	c.tree = listing{}.read(".", w.must(dir, "ls-tree", "-rz", id), lsTree)
	inCone := slices.DeleteFunc(c.gitlinks(), func(path string) bool {
		_, err := os.Stat(filepath.Join(dir, path))
		return err != nil
	})
	if c.submodules && len(inCone) > 0 {
		update := append([]string{"submodule", "update", "--init", "--recursive", "--"}, inCone...)
		if _, err := w.git(dir, update...); err != nil {
			return err
		}
	}
	c.files, _ = list(dir)
	return nil
}
