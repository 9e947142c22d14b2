package checkout

import (
	"context"
	"path"
	"slices"
	"strings"
)

// This file decides what becomes of each file that a [plan] has found: git has its content, or it is set aside, or it stays.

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
	if p.wasOutsideCone(name) {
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
	isLeftOver := holds != p.head[name] && (suspect || p.wasReached(name) && predatesStops) ||
		p.dropsUntracked(name) && (suspect || p.mayHaveBeenRestaged(name) && predatesStops && !p.wasOutsideCone(name))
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
