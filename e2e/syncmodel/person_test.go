//go:build linux

package syncmodel

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// A desk is what the person sees as a step begins.
type desk struct {
	path  string
	repo  string // the innermost that holds path
	repos []string
	files listing
	index listing // of repo
}

// attend does a step of the person's, and then strikes from the ledger what they have destroyed themselves.
func (w *world) attend(a action, step func(desk)) {
	w.outlastOrphans()
	if _, err := os.Stat(filepath.Join(w.dir, ".git/HEAD")); err != nil {
		return // Sync refuses a directory that has files and no repository
	}
	w.awaitTick()
	d := desk{path: a.object, repo: "."}
	d.files, d.repos = list(w.dir)
	for _, repo := range d.repos {
		if repo != "." && repo != d.path && within(d.path, repo) && (d.repo == "." || within(repo, d.repo)) {
			d.repo = repo
		}
	}
	d.index = w.indexes(d.repo)
	step(d)
	files, _ := list(w.dir)
	maps.DeleteFunc(w.written, func(path string, k *work) bool { return files[path] != k.entry })
	maps.DeleteFunc(w.deleted, func(path string, k *work) bool { return files.has(path) && !k.staged })
	if len(w.staged) > 0 {
		index := w.indexes(d.repos...)
		maps.DeleteFunc(w.staged, func(path string, k *work) bool { return index[path] != k.indexed })
	}
	w.awaitTick()
}

// awaitTick returns once file times have moved on. People are slower than that clock.
func (w *world) awaitTick() {
	now := func() int64 {
		path := filepath.Join(w.home, "clock")
		w.put(path, "tick")
		info, err := os.Stat(path)
		w.check(err)
		return info.ModTime().UnixNano()
	}
	for start := now(); now() == start; {
		pause()
	}
}

// try runs a git command of the person's, who first removes the locks that git would complain of.
func (w *world) try(d desk, args ...string) bool {
	dir := filepath.Join(w.dir, d.repo)
	if w.stopped(d.repo) {
		gitDir, err := w.git(dir, "--git-dir=.git", "rev-parse", "--absolute-git-dir")
		if err != nil {
			return false
		}
		for _, lock := range []string{"index.lock", "HEAD.lock"} {
			w.check(os.RemoveAll(filepath.Join(gitDir, lock)))
		}
	}
	_, err := w.git(dir, append([]string{"--git-dir=.git"}, args...)...)
	if err != nil {
		w.logf("  %v", err)
	}
	return err == nil
}

func (d desk) pathInRepo() string { return strings.TrimPrefix(d.path, d.repo+"/") }

func (w *world) write(a action) {
	w.attend(a, func(d desk) {
		old := d.files[d.path]
		k := &work{entry: entry{regular, w.unique("person")}, repo: d.repo}
		isFile := old.mode == regular || old.mode == executable
		switch cut := a.has("-empty") || a.has("-shorten"); {
		case a.has("-symlink"):
			k.entry = entry{symlink, strings.ReplaceAll(k.data, "\n", " ")}
		case cut && (!isFile || old.data == ""):
			return
		case a.has("-empty"):
			k.entry, k.partial = entry{old.mode, ""}, true
		case a.has("-shorten"):
			k.entry, k.partial = entry{old.mode, old.data[:min(len(old.data)/2, 4096)]}, true
		case a.has("-append") && isFile:
			k.entry = entry{old.mode, old.data + k.data}
		}
		if !w.makeRoom(d, a.has("-replace")) {
			return
		}
		path := filepath.Join(w.dir, d.path)
		if k.mode == symlink || !isFile || old.mode != k.mode {
			w.check(os.RemoveAll(path))
		}
		w.check(os.MkdirAll(filepath.Dir(path), 0o755))
		if k.mode == symlink {
			w.check(os.Symlink(k.data, path))
		} else {
			w.put(path, k.data)
		}
		k.doubtful = k.partial && w.unsettled(d.repo)
		k.optional = w.committed[version{d.path, k.data}]
		w.written[d.path] = k
		w.note("person writes")
		w.keep(d, a)
	})
}

// makeRoom removes the files above and below the path, if it may. It leaves submodules alone.
func (w *world) makeRoom(d desk, may bool) bool {
	for path, e := range d.index {
		if e.mode == gitlink && within(path, d.path) {
			return false
		}
	}
	if slices.ContainsFunc(d.repos, func(repo string) bool { return within(repo, d.path) }) {
		return false
	}
	for _, path := range d.files.paths() {
		if path != d.path && collides(d.path, []string{path}) {
			if !may {
				return false
			}
			w.remove(d, path)
		}
	}
	return true
}

func (w *world) remove(d desk, path string) {
	w.check(os.Remove(filepath.Join(w.dir, path)))
	if d.index.has(path) {
		w.deleted[path] = &work{entry: d.files[path], repo: d.repo, doubtful: w.unsettled(d.repo)}
		w.note("person deletes")
	}
}

func (w *world) delete(a action) {
	w.attend(a, func(d desk) {
		if d.files.has(d.path) {
			w.remove(d, d.path)
			w.keep(d, a)
		}
	})
}

// keep stages and commits, if the step says so. Git may decline, so the index says what was staged.
func (w *world) keep(d desk, a action) {
	if !a.has("-stage") && !a.has("-commit") || !w.try(d, "add", "--force", "--sparse", "--", d.pathInRepo()) {
		return
	}
	index := w.indexes(d.repo)
	for _, path := range differences(d.index, index) {
		w.settled[d.repo] = true
		w.note("person stages")
		if k := w.written[path]; k != nil && index.has(path) {
			staged := *k
			staged.indexed = index[path]
			w.staged[path] = &staged
		} else if !index.has(path) {
			if w.deleted[path] == nil {
				w.deleted[path] = &work{repo: d.repo, optional: true}
			}
			w.deleted[path].staged = true
		}
	}
	if a.has("-commit") && w.try(d, "commit", "--quiet", "--no-verify", "-m", w.unique("person")) {
		w.settled[d.repo] = true
		w.note("person commits")
		w.commit(d.repo, w.must(filepath.Join(w.dir, d.repo), "rev-parse", "HEAD"))
	}
}

func (w *world) flag(a action) {
	w.attend(a, func(d desk) {
		flag := "--skip-worktree"
		// In a sparse checkout that bit is git's own, and any checkout clears it and brings the file back.
		if _, err := os.Stat(filepath.Join(w.dir, ".git/info/sparse-checkout")); a.has("-assume") || err == nil {
			flag = "--assume-unchanged"
		}
		if d.index.has(d.path) && d.index[d.path].mode != gitlink && w.try(d, "update-index", flag, d.pathInRepo()) {
			w.note("person flags")
			if flag == "--skip-worktree" && !d.files.has(d.path) && w.deleted[d.path] == nil { // they want it to stay away
				w.deleted[d.path] = &work{repo: d.repo, optional: true}
			}
		}
	})
}

func (w *world) reset(a action) {
	w.attend(a, func(d desk) {
		if !w.try(d, "reset", "--quiet", "--hard", "--no-recurse-submodules") {
			return
		}
		w.settled[d.repo] = true
		w.note("person resets")
		for _, k := range w.deleted {
			k.staged = k.staged && k.repo != d.repo
		}
	})
}
