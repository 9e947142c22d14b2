package gitdir

import (
	"github.com/procsafe/procsafe/internal/disk"

	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// A Leftover is a file that git removes when it ends in good order.
type Leftover struct {
	Path      string
	Temporary bool   // a pack, an object or a directory of them in the making; it blocks nothing
	PIDFile   string // what core.lockfilePid wrote beside the lock, or ""
}

const pidSuffix = "~pid.lock"

// A place is a directory in a git directory, and the names that are leftovers
// there. Location decides: a branch may be named gc.pid or tmp_pack_x.
type place struct {
	locks, temporaries []string // patterns for path.Match
	quarantines        string   // a pattern for directories that are temporary as a whole
	below              map[string]*place
	large              bool // grows with the repository, so only a full walk lists it
	recursive          bool
}

var (
	anyLock      = []string{"*.lock"}
	refStore     = &place{locks: anyLock, large: true, recursive: true}
	objectFanOut = &place{temporaries: []string{"tmp_obj_*"}, large: true}
	objectStore  = &place{
		locks: []string{"maintenance.lock"}, temporaries: []string{"tmp_obj_*"}, quarantines: "tmp_objdir-*", large: true,
		below: map[string]*place{
			"info": {
				locks: []string{"commit-graph.lock", "alternates.lock"},
				below: map[string]*place{"commit-graphs": {
					locks: []string{"commit-graph-chain.lock"}, temporaries: []string{"tmp_graph_*"},
				}},
			},
			"pack": {
				locks:       []string{"multi-pack-index.lock"},
				temporaries: []string{"tmp_pack_*", "tmp_idx_*", "tmp_rev_*", "tmp_mtimes_*", "tmp_bitmap_*", ".tmp-*"},
				below: map[string]*place{"multi-pack-index.d": {
					locks: []string{"multi-pack-index-chain.lock"}, temporaries: []string{"tmp_midx_*"},
				}},
			},
		},
	}
	gitDirectory = &place{
		locks: []string{
			"index.lock", "next-index-*.lock", "index.stash.*.lock",
			"HEAD.lock", "*_HEAD.lock", "AUTO_MERGE.lock", "MERGE_*.lock", "BISECT_*.lock",
			"packed-refs.lock", "packed-refs.new", "shallow.lock", "config.lock", "config.worktree.lock",
			"gc.pid", "gc.pid.lock", "gc.log.lock",
		},
		below: map[string]*place{
			"refs": refStore, "logs": refStore, "objects": objectStore,
			"reftable": {locks: []string{"tables.list.lock", "*.ref.lock", "*.log.lock"}},
			"info":     {locks: []string{"sparse-checkout.lock"}, large: true},
		},
	}

	// fixedBelow are the locks in large places that have a fixed name. Looking
	// for each is cheaper than listing its directory.
	fixedBelow = []string{
		"info/sparse-checkout.lock", "objects/maintenance.lock",
		"objects/info/commit-graph.lock", "objects/info/alternates.lock",
		"objects/info/commit-graphs/commit-graph-chain.lock", "objects/pack/multi-pack-index.lock",
	}
)

// Leftovers walks the repository, with its work trees and submodules, and
// returns what it found, sorted, even with an error.
func Leftovers(l Layout) ([]Leftover, error) {
	finder := leftoverFinder{full: true}
	for _, dir := range finder.allGitDirs(l) {
		finder.search(dir, gitDirectory)
	}
	if info, err := os.Lstat(l.GitmodulesLock()); err == nil && info.Mode().IsRegular() {
		finder.found = append(finder.found, Leftover{Path: l.GitmodulesLock()})
	}
	slices.SortFunc(finder.found, func(a, b Leftover) int { return strings.Compare(a.Path, b.Path) })
	return pairPIDFiles(finder.found), finder.err
}

// GitmodulesLock returns the only lock that git makes in the work tree, or "".
func (l Layout) GitmodulesLock() string {
	if filepath.Base(l.Git) != ".git" || l.Bare {
		return ""
	}
	return filepath.Join(filepath.Dir(l.Git), ".gitmodules.lock")
}

// MayHaveLocks reports whether a lock with a fixed name is there. Its cost
// does not grow with the repository.
func MayHaveLocks(l Layout) bool {
	var finder leftoverFinder
	finder.search(l.Git, gitDirectory)
	if l.Common != l.Git {
		finder.search(l.Common, gitDirectory)
	}
	return len(finder.found) > 0 || disk.Exists(l.GitmodulesLock()) || slices.ContainsFunc(fixedBelow, func(name string) bool {
		return disk.Exists(l.Common + string(filepath.Separator) + name)
	})
}

type leftoverFinder struct {
	walker
	full  bool
	found []Leftover
}

func (f *leftoverFinder) search(dir string, at *place) {
	for _, entry := range f.list(dir) {
		if entry.IsDir() && matchesAny([]string{at.quarantines}, entry.Name()) {
			f.found = append(f.found, Leftover{Path: filepath.Join(dir, entry.Name()), Temporary: true})
		} else if entry.IsDir() {
			if next := at.enter(entry.Name()); next != nil && (f.full || !next.large) {
				f.search(filepath.Join(dir, entry.Name()), next)
			}
		} else if temporary, ok := at.classify(entry); ok {
			f.found = append(f.found, Leftover{Path: filepath.Join(dir, entry.Name()), Temporary: temporary})
		}
	}
}

func (p *place) enter(name string) *place {
	switch {
	case p.recursive:
		return p
	case p == objectStore && len(name) == 2 && IsHex(name):
		return objectFanOut
	}
	return p.below[name]
}

func (p *place) classify(entry fs.DirEntry) (temporary, ok bool) {
	name := entry.Name()
	if !entry.Type().IsRegular() || strings.HasSuffix(name, ".keep") {
		return false, false
	}
	if base, isPIDFile := strings.CutSuffix(name, pidSuffix); isPIDFile {
		name = base + ".lock"
	}
	if HasLockName(name) && matchesAny(p.locks, name) {
		return false, true
	}
	return true, matchesAny(p.temporaries, name)
}

// HasLockName tells the name of a lock from that of a temporary file, or of most others.
func HasLockName(name string) bool {
	ext := filepath.Ext(name)
	return ext == ".lock" || ext == ".new" || ext == ".pid"
}

func matchesAny(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		matched, _ := path.Match(pattern, name) // the patterns are valid
		return matched
	})
}

// pairPIDFiles attaches each pid file to its lock. One without a lock stays a
// leftover of its own.
func pairPIDFiles(found []Leftover) []Leftover {
	index := make(map[string]int, len(found))
	var paired []Leftover
	for _, leftover := range found { // "x.lock" sorts before "x~pid.lock"
		if base, ok := strings.CutSuffix(leftover.Path, pidSuffix); ok {
			if i, ok := index[base+".lock"]; ok {
				paired[i].PIDFile = leftover.Path
				continue
			}
		}
		index[leftover.Path] = len(paired)
		paired = append(paired, leftover)
	}
	return paired
}

// MayBePartial reports whether the repository is a partial clone, or its packs
// cannot be listed.
func (l Layout) MayBePartial() bool {
	packs, err := os.ReadDir(filepath.Join(l.Common, "objects", "pack"))
	return err != nil && !disk.IsAbsent(err) ||
		slices.ContainsFunc(packs, func(pack fs.DirEntry) bool { return filepath.Ext(pack.Name()) == ".promisor" })
}
