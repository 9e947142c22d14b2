package checkout

// This file is the whole answer to "what would this checkout lose?". It changes nothing.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/procsafe/procsafe/gitguard/internal/gitdir"
	"github.com/procsafe/procsafe/internal/disk"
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
		return false
	}
	return p.index == nil || slices.Contains(p.stoppedVersions(name), p.index.at(name))
}

func (p *planner) planChange(name string) {
	p.due[name] = true
	staged, inHead := p.index[name], p.head[name]
	isStaged := p.index.at(name) != inHead || staged.Unmerged
	skippedByPatterns := p.sparse.isPersons || p.sparse.wasOn && p.wanted(name) == entry{}
	isFlagged := staged.AssumeUnchanged || staged.Skipped && !skippedByPatterns
	switch {
	case isStaged && p.Mode == Keep && p.index.at(name) != p.target[name] && !p.isStagedByStop(name):
		p.blocked = append(p.blocked, name)
	case p.Mode >= Discard && staged.Skipped && p.target[name] == entry{}: // git would stumble over a directory there
		p.restage[name] = entry{}
	case isFlagged, isStaged && p.isStagedByStop(name):
		p.restage[name] = inHead
	case isStaged && p.Mode == Keep && p.target[name] != entry{}: // it is the target's, and a deletion may stay
		p.restage[name] = inHead
	}
	for _, file := range p.files.inTheWay(name, p.wanted(name)) {
		if p.target[name] != (entry{}) || !p.wasUntracked(name) {
			p.mustGo[file] = true
		} else if p.Mode == Keep && inHead.isFile() { // git would refuse, once the way had been cleared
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
		if _, isListed := p.mustGo[name]; !isListed {
			p.mustGo[name] = false
		}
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
	if len(inTheWay) == 0 || slices.ContainsFunc(p.stops, func(run stop) bool { return run.differsFrom(name, p.head[name]) }) {
		p.due[name] = true
		for _, other := range inTheWay {
			p.mustGo[other] = true
		}
	}
}

// planStagedClashes finds what was staged at a new path, above or below one that changes. Git
// would drop it without a word.
func (p *planner) planStagedClashes() {
	above := map[string]bool{}
	isWritten := func(name string) bool { return p.due[name] || p.restage[name] != entry{} }
	for name := range p.due {
		for dir := path.Dir(name); isWritten(name) && dir != "." && !above[dir]; dir = path.Dir(dir) {
			above[dir] = true
		}
	}
	for name := range p.index {
		if _, isRestaged := p.restage[name]; p.Mode != Keep || isRestaged || p.head[name] != (entry{}) || p.target[name] != (entry{}) {
			continue
		}
		clashes := above[name]
		for dir := path.Dir(name); dir != "." && !clashes; dir = path.Dir(dir) {
			clashes = isWritten(dir)
		}
		if clashes {
			p.blocked = append(p.blocked, name)
		}
	}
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

// dropsSubmodule reports one that the commit lacks, or that has left the cone, or that an earlier Sync was asked for and this one is not.
func (s situation) dropsSubmodule(name string) bool {
	last := s.record.Settled
	wasSynced := last != nil && slices.ContainsFunc(last.Submodules, func(part settledPart) bool { return part.Path == name })
	return s.target[name].mode != gitlinkMode || s.sparse.changes && !s.sparse.cone.holds(name) || wasSynced && !s.WithSubmodules
}

// planDroppedSubmodule plans the checkout of nothing in a submodule. Git would leave its files, for Terraform to
// read, or delete them with whatever else is there.
func (p *planner) planDroppedSubmodule(ctx context.Context, name string) error {
	gitfile := name + "/.git"
	if !p.due[name] {
		p.planChange(name)
	}
	if !p.files.hasDirectory(name) {
		return nil
	}
	layout, err := gitdir.Resolve(p.files.full(name))
	// Any other git directory is someone's own, or goes with the files.
	isOurs := err == nil && disk.Within(filepath.Join(p.Git, "modules"), layout.Git)
	if isOurs && p.Mode >= Discard {
		for _, operation := range operations {
			p.forgotten = append(p.forgotten, filepath.Join(layout.Git, operation.marker))
		}
	}
	sub, head := p.below(name, layout), ""
	if isOurs {
		head, err = sub.commitOf(ctx, "HEAD")
		p.dropped = append(p.dropped, Synced{sub, head})
	}
	if p.Mode == Force { // git clean can pass over it, or its .git
		p.remove = append(p.remove, name)
		return nil
	} else if !isOurs {
		return nil // its files are untracked ones
	}
	if err == nil && p.Mode == Keep {
		err = endOperations(ctx, sub) // which only refuses
	}
	if err != nil {
		return err
	}
	inner, err := observe(ctx, sub, head, "", nil)
	if err != nil {
		return err
	}
	inner.isDropped = true
	emptied, err := makePlan(ctx, inner)
	if blocked := (InTheWay{}); errors.As(err, &blocked) {
		err = nil
		for _, file := range blocked.Paths {
			p.blocked = append(p.blocked, name+"/"+file)
		}
	}
	p.forgotten, p.dropped = append(p.forgotten, emptied.forgotten...), append(p.dropped, emptied.dropped...)
	for _, file := range slices.Concat(emptied.remove, emptied.gitRemoves) {
		p.remove = append(p.remove, name+"/"+file)
		delete(p.mustGo, name+"/"+file)
	}
	for _, file := range emptied.setAside {
		p.setAside = append(p.setAside, name+"/"+file)
		delete(p.mustGo, name+"/"+file)
	}
	p.remove = append(p.remove, gitfile)
	delete(p.mustGo, gitfile)
	return err
}

// judgeFiles decides on each file by whether git has its content.
func (p *planner) judgeFiles(ctx context.Context) error {
	unknown := map[string][]entry{}
	for name := range p.mustGo {
		file, _ := p.files.stat(name)
		isAsHead := p.isAsIndexed(name, file) && p.index.at(name) == p.head[name] && !p.mayBeHalfWritten(name, file)
		_, isRestaged := p.restage[name]
		// Git reads a file that is as new as the index, and takes one that was committed against its attributes for an edit.
		gitTrustsIndex := !isRestaged && file.Modified.Unix() < p.indexStamp.Modified.Unix()
		switch {
		case isAsHead && gitTrustsIndex && p.Mode == Keep && p.head[name] != p.target[name]:
			p.gitRemoves = append(p.gitRemoves, name)
		case isAsHead && !p.mustGo[name] && !p.mayRestyle(ctx, name, file):
		case isAsHead || p.Mode == Force || p.Mode == Discard && p.isTracked(name):
			p.replace(name)
		default:
			unknown[name] = append([]entry{p.head[name], p.target[name]}, p.stoppedVersions(name)...)
		}
	}
	known, err := identify(ctx, p.Tree, p.files, unknown)
	for name, versions := range unknown {
		if err == nil {
			err = p.judgeFile(ctx, name, known[name], versions)
		}
	}
	return err
}

// isTracked is false outside the old cone, where a job can have made a file of its own at a tracked path.
func (p *planner) isTracked(name string) bool {
	if p.index[name].Skipped && p.sparse.wasOn {
		return false
	}
	return p.index.at(name).isFile() || p.index == nil && p.head[name].isFile()
}

func (p *planner) replace(name string) {
	p.remove = append(p.remove, name)
	p.due[name] = p.due[name] || p.wanted(name) != entry{}
}

// judgeFile takes the version that the file holds, if any.
func (p *planner) judgeFile(ctx context.Context, name string, holds entry, versions []entry) (err error) {
	file, _ := p.files.stat(name)
	suspect, remnant := p.mayBeHalfWritten(name, file), false
	isState := strings.HasSuffix(name, ".tfstate") && path.Base(path.Dir(name)) != ".terraform"
	if holds == (entry{}) && suspect && file.Mode.IsRegular() {
		mayBeMerged := !isState && (p.head[name].isFile() || slices.ContainsFunc(p.stoppedVersions(name), entry.isFile))
		if remnant = mayBeMerged && slices.ContainsFunc(p.stops, func(run stop) bool { return run.mayHaveMerged(file) }); !remnant {
			remnant, err = isRemnant(ctx, p.Tree, p.files, name, versions)
		}
	}
	// A run can also have failed to remove or replace the version that it began with.
	predatesStops := !slices.ContainsFunc(p.stops, func(run stop) bool { return writtenSince(file, run.since) })
	isLeftOver := holds != p.head[name] && (suspect || p.wasReached(name) && predatesStops)
	gitWouldReplace := holds == p.head[name] && holds == p.index.at(name) && p.index[name].HasSize(file)
	if holds != (entry{}) && (p.mustGo[name] || isLeftOver) && !gitWouldReplace && !p.isRestorable(ctx, name, file, holds) {
		holds, remnant = entry{}, suspect || isLeftOver
	}
	isObsolete := holds != entry{} && (p.mustGo[name] || isLeftOver || holds == p.head[name] && p.mayRestyle(ctx, name, file))
	isCommitted := holds == p.head[name] || holds == p.target[name] ||
		slices.ContainsFunc(p.stops, func(run stop) bool { return run.kind == ownCheckout && run.hasVersion(name, holds) })
	switch {
	case isObsolete && isCommitted:
		p.replace(name)
	case isObsolete || remnant:
		p.setAside = append(p.setAside, name)
		p.due[name] = p.due[name] || p.wanted(name) != entry{}
	case !p.mustGo[name]:
	case p.Mode == Discard && !isState: // without a state, the next plan would make everything anew
		p.setAside = append(p.setAside, name)
	default:
		p.blocked = append(p.blocked, name)
	}
	return err
}
