package cachedir

import (
	"context"
	"slices"

	"github.com/procsafe/procsafe/cachedir/internal/store"
	"github.com/procsafe/procsafe/internal/providerlock"
)

// learn remembers which hashes the install of a download added to the lock file.
func (a *attempt) learn(ctx context.Context, pkg store.Package, after providerlock.File) error {
	before := a.ws.before.HashesOf(pkg.Address, pkg.Version)
	added := providerlock.Without(after.HashesOf(pkg.Address, pkg.Version), before)
	if !a.ws.readable || len(added) == 0 {
		return nil
	}
	return a.store.Learn(ctx, pkg, a.settings.Key, before, store.Lesson{Tool: after.Tool(), Program: a.tool.program(), Added: added})
}

// completeLock adds to the lock file what real installs of the seeds would
// have. If that cannot be done it puts the old file back, and says why.
func (a *attempt) completeLock(ctx context.Context, after providerlock.File, links map[store.Slot]string, succeeded bool) (undone *cause, err error) {
	primed := a.ws.primed != ""
	if !primed && after.Text == a.ws.before.Text {
		return nil, nil
	}
	used := slices.ContainsFunc(a.seeds, func(s seed) bool { return s.primes() && links[s.Slot] != "" })
	if primed && after.Text == a.ws.primed && (!succeeded || !used) {
		return nil, a.ws.restoreLock()
	}
	lists := map[string][]string{}
	for _, seed := range a.seeds {
		hashes := after.HashesOf(seed.Address, seed.Version)
		_, installed := links[seed.Slot]
		if len(seed.lessons) == 0 || hashes == nil || !installed && !seed.primes() {
			continue
		}
		lesson := slices.IndexFunc(seed.lessons, func(l store.Lesson) bool { return l.Tool == after.Tool() })
		switch {
		case !slices.Contains(hashes, seed.Digest.H1()):
			a.store.Damaged(ctx, seed.Package)
			undone = &causeDamaged
		case lesson >= 0:
			lists[seed.Address] = providerlock.Union(hashes, seed.lessons[lesson].Added)
		case undone == nil:
			name := after.Tool()
			a.toolName, undone = &name, &causeNewTool
		}
	}
	if undone != nil {
		return undone, a.ws.restoreLock()
	}
	if text := after.WithHashes(lists); text != after.Text {
		a.log.DebugContext(ctx, "added remembered hashes to the lock file", "path", a.ws.lockPath)
		return nil, a.ws.writeLock(text)
	}
	return nil, nil
}
