//go:build linux

package syncmodel

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

type invariant string

const (
	lostFile     invariant = "lost file"     // what the person wrote is in its place, or was set aside with a reason
	lostStaged   invariant = "lost staging"  // what they staged is in the index
	lostDeletion invariant = "lost deletion" // what they deleted stays so, unless the commit has a new version
	lostCommit   invariant = "lost commit"   // a ref or a reflog reaches what they committed
	wrongTree    invariant = "wrong tree"    // after nil, the files are a fresh clone's, but for what the mode keeps
	wrongIndex   invariant = "wrong index"   // and so is the index
	wrongHead    invariant = "wrong head"    // and HEAD is the commit, on the branch that was asked for
	noCause      invariant = "no cause"      // ErrLocalChanges means that something of the person's is in the way
	wedged       invariant = "wedged"        // there is no other error, but ErrConflict for a conflict
)

// A judge holds one Sync to the invariants.
type judge struct {
	*world
	action
	outcome
	target         *clone
	force, discard bool
	inIndex        listing  // before a Sync with Discard
	inHead         listing  // likewise
	reposBefore    []string // likewise
	outsideCone    []string // likewise
	files          listing  // afterwards
	repos          []string
}

func (w *world) newJudge(a action, target *clone) *judge {
	j := &judge{world: w, action: a, target: target, force: a.has("-force"), inHead: listing{}}
	j.discard = a.has("-discard") && !j.force
	w.aim(target)
	if j.discard && len(w.written) > 0 {
		_, j.reposBefore = list(w.dir)
		j.inIndex = w.indexes(j.reposBefore...)
		if _, err := os.Stat(filepath.Join(w.dir, ".git/info/sparse-checkout")); err == nil {
			out, _ := w.git(w.dir, "-c", "sparse.expectFilesOutsideOfPatterns=true", "ls-files", "-tz") // there may be no index
			for entry := range strings.SplitSeq(out, "\x00") {
				if path, isSkipped := strings.CutPrefix(entry, "S "); isSkipped {
					j.outsideCone = append(j.outsideCone, path)
				}
			}
		}
		for _, repo := range j.reposBefore {
			out, _ := w.git(filepath.Join(w.dir, repo), "--git-dir=.git", "ls-tree", "-rz", "HEAD") // it may be unborn
			j.inHead.read(repo, out, lsTree)
		}
	}
	return j
}

func (j *judge) judge() {
	j.files, j.repos = list(j.dir)
	j.note("Syncs")
	switch {
	case j.halted:
		j.note("Syncs stopped")
		j.stop()
	case j.LocalChanges:
		j.note("Syncs refused")
		if !j.hasCause() {
			j.violate(noCause, "%s", j.Error)
		}
	case j.Conflict && j.target.conflict:
		j.note("Syncs with a conflict")
	case j.Error != "":
		j.violate(wedged, "%s", j.Error)
	case j.target.conflict:
		j.violate(wrongHead, "a merge with conflicts succeeded")
		return
	}
	j.accountForFiles()
	j.accountForIndex()
	j.accountForCommits()
	if j.Error == "" {
		j.note("Syncs compared with a fresh clone")
		j.compareFiles()
		j.compareHead()
		j.arrive(j.target)
	}
}

func (j *judge) tracked(path string) bool {
	return j.inIndex.has(path) && j.inIndex[path].mode != gitlink || j.inHead.has(path) && j.inHead[path].mode != gitlink
}

func isState(path string) bool { return strings.HasSuffix(path, ".tfstate") }

// inTheWay reports whether the commit needs the place of an untracked file. So does a submodule that is yet to be
// cloned, since git clones into no directory that holds anything.
func (j *judge) inTheWay(path string) bool {
	return collides(path, j.target.paths()) || slices.ContainsFunc(j.target.gitlinks(), func(dir string) bool {
		return within(dir, path) || within(path, dir) && j.target.submodules && !slices.Contains(j.reposBefore, dir)
	})
}

func (j *judge) hasCause() bool {
	if j.force {
		return false
	}
	if j.discard {
		_, notSparse := os.Stat(filepath.Join(j.dir, ".git/info/sparse-checkout")) // outside a cone, a file is not git's
		return slices.ContainsFunc(slices.Collect(maps.Keys(j.written)), func(path string) bool {
			return isState(path) && (!j.inIndex.has(path) || notSparse == nil) && j.inTheWay(path)
		})
	}
	paths := slices.DeleteFunc(slices.Collect(maps.Values(j.commits)), func(repo string) bool { return repo == "." })
	for _, works := range j.works() {
		paths = slices.AppendSeq(paths, maps.Keys(works))
	}
	// A stopped Sync can have removed a file that the commits have alike, which then has to be written too.
	missing := slices.DeleteFunc(j.target.files.paths(), func(path string) bool { return j.files.has(path) || j.deleted[path] != nil })
	return slices.ContainsFunc(paths, func(path string) bool { return collides(path, j.moving) || collides(path, missing) })
}

// gitDirs returns the git directories in the checkout, and the content of all that is set aside in them.
func (j *judge) gitDirs() (dirs []string, displaced map[string]bool) {
	displaced = map[string]bool{}
	_ = filepath.WalkDir(filepath.Join(j.dir, ".git"), func(path string, d fs.DirEntry, err error) error {
		switch {
		case err != nil || !d.IsDir():
		case d.Name() == "objects":
			dirs = append(dirs, filepath.Dir(path))
			return fs.SkipDir
		case d.Name() == "procsafe.displaced":
			files, _ := list(path)
			for _, e := range files {
				displaced[e.data] = true
			}
			return fs.SkipDir
		}
		return nil
	})
	return dirs, displaced
}

func (j *judge) accountForFiles() {
	if j.force {
		clear(j.setAside)
	}
	_, displaced := j.gitDirs()
	for content, path := range j.setAside {
		if !displaced[content] {
			j.violate(lostFile, "%s was set aside, and is no longer there", path)
			delete(j.setAside, content)
		}
	}
	for _, path := range slices.Sorted(maps.Keys(j.written)) {
		k := j.written[path]
		givenUp := j.force || j.discard && j.tracked(path)
		movable := j.discard && j.inTheWay(path) && !isState(path)
		if j.halted { // its orphans, or the next Sync, may finish what it began
			k.optional, k.movable = k.optional || givenUp, k.movable || movable
		}
		switch {
		case j.files[path] == k.entry:
			j.note("files of the person's kept")
			continue
		case givenUp || k.optional:
		case displaced[k.data] && (movable || k.movable || k.doubtful):
			j.note("files of the person's set aside")
			j.setAside[k.data] = path
		case j.staged[path] != nil && j.staged[path].entry == k.entry && j.onlyStaged(path):
		case displaced[k.data]:
			j.violate(lostFile, "%s was set aside for no reason", path)
		default:
			j.violate(lostFile, "%s was %v, and is %v", path, k.entry, j.files[path])
		}
		delete(j.written, path)
	}
	for path, k := range j.deleted {
		givenUp := j.force || j.discard
		k.optional = k.optional || givenUp && j.halted
		if !j.files.has(path) || j.written[path] != nil {
			continue
		}
		if j.files[path] == k.entry && !givenUp && !k.optional && !k.doubtful && !collides(path, j.moving) {
			j.violate(lostDeletion, "%s is back", path)
		}
		if k.optional = true; !k.staged {
			delete(j.deleted, path)
		}
	}
}

// onlyStaged reports whether a staged file has left the disk because it is outside the cone, as git has it.
func (j *judge) onlyStaged(path string) bool {
	return j.target.cone != "" && !j.files.has(path) && !j.target.files.has(path)
}

func (j *judge) accountForIndex() {
	if len(j.staged) == 0 {
		return
	}
	index := j.indexes(j.repos...)
	for _, path := range slices.Sorted(maps.Keys(j.staged)) {
		k, givenUp := j.staged[path], j.force || j.discard
		k.optional = k.optional || givenUp && j.halted
		if index[path] != k.indexed {
			if !givenUp && !k.optional {
				j.violate(lostStaged, "%s was staged as %v", path, k.entry)
			}
			delete(j.staged, path)
		}
	}
}

func (j *judge) accountForCommits() {
	if j.force {
		clear(j.commits)
	}
	if len(j.commits) == 0 {
		return
	}
	reachable := ""
	dirs, _ := j.gitDirs()
	for _, dir := range dirs {
		if _, err := os.Stat(filepath.Join(dir, "HEAD")); err == nil {
			// A half-made repository holds nothing, and a dropped submodule's work tree is gone.
			out, _ := j.git(dir, "--git-dir=.", "--work-tree=.", "rev-list", "--ignore-missing", "--all", "--reflog")
			reachable += out
		}
	}
	for id, repo := range j.commits {
		if !strings.Contains(reachable, id) {
			j.violate(lostCommit, "%s in %q", id, repo)
			delete(j.commits, id)
		}
	}
}

func (j *judge) compareFiles() {
	for _, path := range differences(j.files, j.target.files) {
		if !j.target.ignores(path) && !j.keptByMode(path) {
			j.violate(wrongTree, "%s is %v, and in a fresh clone %v", path, j.files[path], j.target.files[path])
		}
	}
}

func (j *judge) keptByMode(path string) bool {
	switch {
	case j.force:
		return false
	case j.discard:
		// Whether a file outside the cone is a change to a tracked one is open.
		untracked := !j.inIndex.has(path) || j.target.cone != "" && j.target.tree.has(path) || slices.Contains(j.outsideCone, path)
		return j.written[path] != nil && untracked && !j.target.files.has(path)
	case !j.files.has(path):
		return j.deleted[path] != nil || j.staged[path] != nil && j.target.cone != ""
	}
	// Git writes a staged file out again when the cone comes to hold it, with the line endings of the day.
	lines := func(e entry) string { return strings.ReplaceAll(e.data, "\r", "") }
	return j.written[path] != nil || j.staged[path] != nil && lines(j.staged[path].entry) == lines(j.files[path])
}

func (j *judge) compareHead() {
	out, err := j.git(j.dir, "rev-parse", "HEAD", "HEAD^@", "--symbolic-full-name", "HEAD")
	if err != nil {
		j.violate(wrongHead, "%v", err)
		return
	}
	got, want := strings.Fields(out), []string{j.Commit}
	if len(j.target.parents) == 2 {
		want = append(want, j.target.parents...)
	} else if got = []string{got[0], got[len(got)-1]}; j.Commit != j.target.parents[0] {
		j.violate(wrongHead, "Sync returned %s for %s", j.Commit, j.target.parents[0])
	}
	if want = append(want, "HEAD"); j.value("-branch:") != "" {
		want[len(want)-1] = "refs/heads/" + j.value("-branch:")
	}
	if !slices.Equal(got, want) {
		j.violate(wrongHead, "HEAD is %v, not %v", got, want)
	}

	index, givenUp := j.indexes("."), j.force || j.discard
	for _, path := range differences(index, j.target.tree) {
		if givenUp || j.staged[path] == nil && (j.deleted[path] == nil || !j.deleted[path].staged) {
			j.violate(wrongIndex, "%s is %v, and in the commit %v", path, index[path], j.target.tree[path])
		}
	}
	// A deletion is over once it was given up, or the commit lacks the path too.
	maps.DeleteFunc(j.deleted, func(path string, _ *work) bool {
		nowhere := !j.target.files.has(path) && !j.target.tree.has(path) && !index.has(path)
		return !j.target.ignores(path) && (givenUp || nowhere)
	})
}
