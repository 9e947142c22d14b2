package checkout

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"slices"

	"github.com/procsafe/procsafe/gitguard/internal/gitdir"
	"github.com/procsafe/procsafe/internal/disk"
)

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
	if err == nil { // until its first fetch, it can have another hash function than its parent
		sub.config, err = readSettings(ctx, sub, sub.configFile())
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

// whileDropping keeps the files that submodules lose from passing for a person's deletions if they come back: by
// a record while remove runs, and then by taking their indexes away.
func whileDropping(submodules []Synced, remove func() error) (err error) {
	for i := 0; i < len(submodules) && err == nil; i++ {
		err = submodules[i].Progress.beginDrop(submodules[i])
	}
	if err == nil {
		err = remove()
	}
	for i := 0; i < len(submodules) && err == nil; i++ {
		// One with no commit has no record, and may have an index all the same.
		sub := submodules[i]
		err = cmp.Or(sub.Progress.finishDrop(sub.Name), disk.Remove(filepath.Join(sub.Git, "index")))
	}
	return err
}

func (p *Progress) beginDrop(sub Synced) (err error) {
	run, isStopped := p.Checkouts[sub.Name]
	if !isStopped && sub.Commit == "" { // it has no files
		return nil
	} else if !isStopped {
		run, err = beginning(sub.Git, Unfinished{To: sub.Commit})
	}
	if err != nil {
		return err
	}
	run.AnyFile = true
	run.Dropped, _ = filepath.Rel(p.dir, sub.Git) // both are absolute
	p.Checkouts[sub.Name] = run
	return p.save()
}

func (p *Progress) finishDrop(name string) error {
	git := p.Checkouts[name].Dropped
	if !filepath.IsLocal(git) {
		return nil
	}
	if err := disk.Remove(filepath.Join(p.dir, git, "index")); err != nil {
		return err
	}
	return p.finish(Tree{Name: name})
}
