package checkout

// Every checkout, of a submodule too, first asks here what it would lose. This file finds the files at stake, and
// judge.go decides on each. Neither changes anything.

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"

	"github.com/procsafe/procsafe/internal/gitfail"
)

// A plan clears the way for git checkout.
type plan struct {
	due      map[string]bool // the paths that must be as the target has them afterwards
	restage  listing         // entries to put in the index, which also clears their flags
	remove   []string        // files that git can write again, or that the mode gives up
	restore  []string        // files that a stopped run may have removed, and of which a person has staged a version
	setAside []string        // files that may be someone's

	attributes     []string // files that the commit lacks, and that shape those which git writes
	unstaged       []string // the paths that a Sync, this or a stopped one, takes out of the index
	leavesOldStyle bool     // in a file that may hold more than git has
	gitRemoves     []string // files that git will replace by itself, after a check of its own
	forgotten      []string // the unfinished operations of the submodules that go
	dropped        []Synced // those submodules, at their HEADs
}

// An InTheWay is what a Sync may not destroy.
type InTheWay struct{ Paths []string }

func (e InTheWay) Error() string {
	return fmt.Sprintf("%q and %d more: %v", e.Paths[0], len(e.Paths)-1, gitfail.LocalChanges)
}

func (e InTheWay) Unwrap() error { return gitfail.LocalChanges }

// mustChange reports whether the checkout cannot leave a path as it is, whatever is there.
func (s situation) mustChange(name string) bool {
	staged, wanted := s.index[name], s.wanted(name)
	switch {
	case s.head[name] != s.target[name] || s.isDropped:
		return true
	case s.Mode == Keep:
		return staged.Skipped && wanted != entry{} && s.sparse.managed && s.sparse.changes
	case s.index.at(name) != s.target[name] || staged.Unmerged || staged.AssumeUnchanged || staged.Skipped && wanted != entry{}:
		return true
	}
	file, exists := s.files.stat(name)
	switch {
	case wanted.mode == gitlinkMode:
		return !exists || !file.Mode.IsDir()
	case wanted == entry{}: // outside the cone
		return exists && s.target[name].isFile() && (s.Mode == Force || !staged.Skipped && !file.Mode.IsDir() && s.sparse.changes)
	}
	isDoubted := s.hasDoubts() && staged.Changed().After(s.record.Doubted)
	return !exists || s.restyled || isDoubted || !s.isAsIndexed(name, file) || s.mayBeHalfWritten(name, file)
}

// A planner fills a plan.
type planner struct {
	situation
	plan
	mustGo  map[string]bool // the files to judge; false for one that may stay if it is someone's
	blocked []string
}

// makePlan finds what is at, above or below each path that will change, and decides what becomes of it.
func makePlan(ctx context.Context, s situation) (plan, error) {
	p := planner{situation: s, plan: plan{due: map[string]bool{}, restage: listing{}}, mustGo: map[string]bool{}}
	names := maps.Clone(s.target)
	maps.Copy(names, s.head)
	maps.Copy(names, s.index.listing())
	for _, run := range s.stops {
		for _, files := range run.commits {
			maps.Copy(names, files)
		}
	}
	for name := range names {
		if p.mustChange(name) {
			p.planChange(name)
		} else if p.restyled || p.wasReached(name) {
			p.planRenewal(name)
		}
	}
	p.planStagedClashes()
	if p.attributes = p.untrackedAttributes(); p.Mode == Force {
		p.remove = append(p.remove, p.attributes...)
	}
	for name, file := range p.head {
		if file.mode == gitlinkMode && p.dropsSubmodule(name) {
			if err := p.planDroppedSubmodule(ctx, name); err != nil {
				return plan{}, err
			}
		}
	}
	if err := p.judgeFiles(ctx); err != nil || p.files.err != nil {
		return plan{}, cmp.Or(err, p.files.err)
	}
	if len(p.blocked) > 0 {
		return plan{}, InTheWay{slices.Compact(slices.Sorted(slices.Values(p.blocked)))}
	}
	return p.plan, nil
}

// isStagedByStop reports an entry of the index that is no one's work: a stopped run has put it there, or the
// index was lost.
func (p *planner) isStagedByStop(name string) bool {
	if !p.mayHaveBeenRestaged(name) || p.index[name].Unmerged {
		_, exists := p.files.stat(name) // with its entry back, an untracked file would pass for an edit
		return !exists && p.wasUnstagedByStop(name)
	}
	return p.index == nil || slices.Contains(p.stoppedVersions(name), p.index.at(name))
}

func (p *planner) wasUnstagedByStop(name string) bool {
	return p.index.at(name) == entry{} && slices.ContainsFunc(p.stops, func(run stop) bool { return slices.Contains(run.unstaged, name) })
}

// mayGo has a file judged that stays if it is someone's.
func (p *planner) mayGo(name string) {
	if _, isListed := p.mustGo[name]; !isListed {
		p.mustGo[name] = false
	}
}

// dropsUntracked reports a path that the commit drops, and whose file git does not count as tracked. Discard leaves
// it, unless a stopped run has written it or failed to remove it.
func (s situation) dropsUntracked(name string) bool {
	isUntracked := s.wasOutsideCone(name) || s.index != nil && s.index.at(name) == entry{}
	return s.Mode == Discard && isUntracked && s.head[name].isFile() && s.target[name] == entry{}
}

func (p *planner) planChange(name string) {
	staged, inHead := p.index[name], p.head[name]
	// A new cone ends a person's skip-worktree, and their edit is carried along.
	losesFlag := staged.Skipped && !p.wasOutsideCone(name) && inHead.isFile() && inHead == p.target[name]
	_, exists := p.files.stat(name)
	if exists && losesFlag && p.Mode == Keep {
		p.restage[name], p.leavesOldStyle = p.index.at(name), p.leavesOldStyle || p.restyled
		return
	}
	p.due[name] = true
	isStaged := p.index.at(name) != inHead || staged.Unmerged
	skippedByPatterns := p.sparse.isPersons || p.sparse.wasOn && p.wanted(name) == entry{}
	isFlagged := staged.AssumeUnchanged || staged.Skipped && !skippedByPatterns
	switch {
	case isStaged && p.Mode == Keep && p.index.at(name) != p.target[name] && !p.isStagedByStop(name):
		p.blocked = append(p.blocked, name)
	case p.Mode >= Discard && staged.Skipped && exists && p.target[name] == entry{}: // git would remove it, or stumble over it
		p.restage[name], p.unstaged = entry{}, append(p.unstaged, name)
	case p.dropsUntracked(name):
		if p.wasUnstagedByStop(name) {
			p.unstaged = append(p.unstaged, name)
		}
	case isFlagged, isStaged && p.isStagedByStop(name):
		p.restage[name] = inHead
	case isStaged && p.Mode == Keep && p.target[name] != entry{}: // it is the target's, and a deletion may stay
		p.restage[name] = inHead
	}
	for _, file := range p.files.inTheWay(name, p.wanted(name)) {
		switch stamp, _ := p.files.stat(file); {
		case p.dropsUntracked(name) && !p.isAsIndexed(file, stamp):
			p.mayGo(file)
		case p.target[name] != entry{} || !p.wasUntracked(name):
			p.mustGo[file] = true
		case p.Mode == Keep && inHead.isFile() && !p.isDropped: // git would refuse, once the way had been cleared
			p.blocked = append(p.blocked, file)
		}
	}
	if !p.files.hasDirectory(name) {
		return
	}
	// Git takes an empty directory, as a stopped run leaves one, for an edit of HEAD's file.
	isEmpty := inHead.isFile() && len(p.files.inTheWay(name, inHead)) == 0
	// Outside the cone, it takes a full one for tracked and leaves it.
	if isEmpty || p.Mode == Force && p.target[name].isFile() {
		p.remove = append(p.remove, name)
	}
}

// planRenewal is for a path that stays as HEAD has it, but whose file may be half-written or of an old style.
func (p *planner) planRenewal(name string) {
	file, exists := p.files.stat(name)
	if p.index.at(name) != p.head[name] {
		if !p.isStagedByStop(name) {
			if !exists && p.wasReached(name) && p.index.at(name).isFile() {
				p.restore = append(p.restore, name)
			}
			return
		}
		p.restage[name] = p.head[name]
	}
	if exists && !file.Mode.IsDir() {
		p.mayGo(name)
		return
	}
	wanted := p.wanted(name)
	isMissing := wanted.isFile() || wanted != entry{} && !exists
	if !isMissing || !p.wasReached(name) || !exists && p.index[name].Skipped && !p.sparse.managed {
		return
	}
	// A run that had another version for the path has removed the file itself, so what is in its way now is no
	// sign that a person meant it to go.
	inTheWay := p.files.inTheWay(name, wanted)
	removedIt := func(run stop) bool { return run.differsFrom(name, p.head[name]) || slices.Contains(run.removed, name) }
	if len(inTheWay) == 0 || slices.ContainsFunc(p.stops, removedIt) {
		p.due[name] = true
		for _, other := range inTheWay {
			p.mustGo[other] = true
		}
	}
}

// planStagedClashes finds what was staged at a new path, above or below one that changes. Git
// would drop it without a word.
func (p *planner) planStagedClashes() {
	isNew := func(name string) bool {
		_, isRestaged := p.restage[name]
		return p.Mode == Keep && !isRestaged && p.index.at(name) != entry{} && p.head[name] == entry{} && p.target[name] == entry{}
	}
	// Staging it has taken out those below, which a stopped run only seems to have done.
	maps.DeleteFunc(p.restage, func(name string, _ entry) bool { return !p.due[name] && slices.ContainsFunc(parentsOf(name), isNew) })
	isWritten := func(name string) bool { return p.due[name] || p.restage[name] != entry{} }
	above := map[string]bool{}
	for name, isDue := range p.due {
		for dir := path.Dir(name); isDue && dir != "." && !above[dir]; dir = path.Dir(dir) {
			above[dir] = true
		}
	}
	for name := range p.index {
		if isNew(name) && (above[name] || slices.ContainsFunc(parentsOf(name), isWritten)) {
			p.blocked = append(p.blocked, name)
		}
	}
}

func parentsOf(name string) (dirs []string) {
	for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
		dirs = append(dirs, dir)
	}
	return dirs
}

func (p *planner) untrackedAttributes() (found []string) {
	seen := map[string]bool{}
	for name := range p.due {
		for dir := path.Dir(name); !seen[dir]; dir = path.Dir(dir) {
			seen[dir] = true
			attributes := path.Join(dir, ".gitattributes")
			if file, exists := p.files.stat(attributes); exists && !file.Mode.IsDir() && p.target[attributes] == (entry{}) {
				found = append(found, attributes)
			}
		}
	}
	return found
}
