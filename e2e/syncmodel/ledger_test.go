//go:build linux

package syncmodel

import (
	"maps"
	"slices"
)

// A work is one thing that the person did to a path.
type work struct {
	entry         // what they wrote, or deleted
	indexed entry // what they staged
	repo    string
	staged  bool // of a deletion
	partial bool // empty, or the start of what was there

	// What a Sync may do with it, apart from what its mode allows.
	optional bool // anything: it is a committed version, or a Sync that was stopped had leave to give it up
	doubtful bool // take it for what a stopped Sync left
	movable  bool // set it aside: it was in the way of a Sync with Discard that was stopped
}

type version struct{ path, data string }

// A ledger is what the person has in the checkout, and what may excuse a Sync.
type ledger struct {
	written, staged, deleted map[string]*work
	setAside                 map[string]string // the path of each content that a Sync has displaced
	commits                  map[string]string // the repository of each of the person's
	committed                map[version]bool

	last   *clone   // what the latest Sync that succeeded gave
	moving []string // the paths that the next may have to change, besides those in which its commit differs from last

	stoppedTop, stoppedBelow bool            // a Sync was stopped, and none has succeeded there since
	settled                  map[string]bool // the repositories in which the person has since reset, added or committed
}

func newLedger() ledger {
	return ledger{
		written: map[string]*work{}, staged: map[string]*work{}, deleted: map[string]*work{},
		setAside: map[string]string{}, commits: map[string]string{}, committed: map[version]bool{},
		last: &clone{}, settled: map[string]bool{},
	}
}

func (l *ledger) works() []map[string]*work {
	return []map[string]*work{l.written, l.staged, l.deleted}
}

func (l *ledger) stopped(repo string) bool { return l.stoppedTop || l.stoppedBelow && repo != "." }

func (l *ledger) unsettled(repo string) bool { return l.stopped(repo) && !l.settled[repo] }

// commit turns what was staged in a repository into a commit, which is from then on all that must stay of it.
func (l *ledger) commit(repo, id string) {
	l.commits[id] = repo
	for path, k := range l.staged {
		if k.repo == repo {
			l.committed[version{path, k.data}] = true
			l.moving = append(l.moving, path)
			delete(l.staged, path)
			if now := l.written[path]; now != nil && now.entry == k.entry {
				delete(l.written, path)
			}
		}
	}
	for path, k := range l.deleted {
		if k.repo == repo && k.staged {
			l.moving = append(l.moving, path)
			delete(l.deleted, path)
		}
	}
}

// aim notes what a Sync to the target may have to change.
func (l *ledger) aim(target *clone) {
	if target.conflict {
		return
	}
	last := l.last
	l.moving = slices.Concat(l.moving, differences(last.files, target.files), differences(last.tree, target.tree))
	if last.submodules != target.submodules || last.tree[".gitmodules"] != target.tree[".gitmodules"] {
		l.moving = slices.Concat(l.moving, last.gitlinks(), target.gitlinks())
	}
	if last.cone != target.cone {
		l.moving = slices.AppendSeq(l.moving, maps.Keys(l.staged))
	}
	for path, e := range target.files {
		l.committed[version{path, e.data}] = true
	}
	for path, k := range l.written {
		k.optional = k.optional || l.committed[version{path, k.data}]
	}
}

func (l *ledger) stop() {
	l.stoppedTop, l.stoppedBelow = true, true
	clear(l.settled)
	for _, k := range l.written {
		k.doubtful = k.partial
	}
	for _, k := range l.deleted {
		k.doubtful = true
	}
}

func (l *ledger) arrive(target *clone) {
	l.last, l.stoppedTop = target, false
	l.stoppedBelow = l.stoppedBelow && !target.submodules
	l.moving = nil
	for _, works := range l.works() {
		for _, k := range works {
			k.doubtful, k.movable = k.doubtful && l.stopped(k.repo), false
		}
	}
}
