package cachedir

import (
	"context"
	"errors"
	"os"
	"slices"

	"github.com/procsafe/procsafe/cachedir/internal/forecast"
	"github.com/procsafe/procsafe/cachedir/internal/replay"
	"github.com/procsafe/procsafe/cachedir/internal/store"
	"github.com/procsafe/procsafe/cachedir/internal/workspace"
)

// seeded is what the tool is given.
type seeded struct {
	seeds    []replay.Seed // linked into the stage, where Prune respects them
	lockText string        // the lock file with their h1 hashes, or "" if it is unchanged
	early    []replay.Seed // placed in the workspace too, ahead of the tool
	had      []replay.Seed // installed before this attempt, which may take them out for the tool to install again
	env      map[string]string
}

// seed links the plan's seeds into the stage, and readies the workspace for them.
// A seed that cannot be offered costs only a download.
func (a *attempt) seed(ctx context.Context) (err error) {
	err = a.packages.WithoutPrune(ctx, func(context.Context) error {
		for _, seed := range a.plan.seeds {
			if !a.packages.Has(seed.Package) {
				continue // pruned since the plan was made
			}
			if err := store.Link(a.packages.Files(seed.Package), seed.In(a.stage.Plugins)); err != nil {
				a.log.WarnContext(ctx, "could not offer a cached provider", "provider", seed.String(), "error", err)
				continue
			}
			a.seeded.seeds = append(a.seeded.seeds, seed)
			if a.plan.Workspace.Has(seed.Release) {
				a.seeded.had = append(a.seeded.had, seed)
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	if a.seeded.lockText, err = a.plan.AddH1(a.seeded.seeds); err != nil {
		a.log.WarnContext(ctx, "could not add remembered hashes to the lock file", "error", err)
		a.seeded.seeds = slices.DeleteFunc(a.seeded.seeds, func(seed replay.Seed) bool {
			return seed.NeedsH1() && os.Remove(seed.In(a.stage.Plugins)) == nil
		})
	}
	if a.plan.keepsLockFile(a.seeded.seeds) && !a.plan.locksItsCache(a.cache.store, a.plan.Workspace.Lock) { // see ahead.go
		for _, seed := range a.seeded.seeds {
			if !a.plan.Workspace.Has(seed.Release) && a.install(seed) == nil {
				a.seeded.early = append(a.seeded.early, seed)
			}
		}
	}
	a.plan.usersCache.Offer(ctx, a.plan.Workspace, a.stage)
	a.seeded.env = a.stage.Env(slices.ContainsFunc(a.seeded.seeds, replay.Seed.Unlocked))
	return nil
}

// install puts a seed into the workspace, as the tool would.
func (a *attempt) install(seed replay.Seed) error {
	return store.Place(a.packages.Files(seed.Package), seed.In(a.plan.Workspace.Providers))
}

// withdrawEarly takes out of the workspace what was installed ahead of the tool.
func (a *attempt) withdrawEarly() (err error) {
	for _, seed := range a.seeded.early {
		err = errors.Join(err, os.RemoveAll(seed.In(a.plan.Workspace.Providers)))
	}
	a.seeded.early = nil
	return err
}

// keepsLockFile reports whether the tool is expected to leave the lock file as it is. Only then may
// providers be installed ahead of it: when Terraform rewrites the file, one that it finds installed
// keeps its old constraints, and the result differs from a plain init's.
func (p plan) keepsLockFile(seeds []replay.Seed) bool {
	entries := p.Workspace.Lock.Entries
	if p.upgrades() || p.forecast.Incomplete || len(seeds) != len(entries) {
		return false
	}
	// A remote module can have changed its providers. The remedy is to put the lock file back and run again.
	cannotRestore := len(p.forecast.RemoteModules) > 0 && !p.Workspace.LockRestorable()
	if cannotRestore || p.Cautious {
		return false
	}
	isAddedOrDropped := func(provider forecast.Provider) bool {
		return provider.Locked == "" || !p.forecast.Requires(provider.Name)
	}
	isRewritten := func(s replay.Seed) bool { return s.Replays() || entries[s.Address].Disordered }
	return !slices.ContainsFunc(p.forecast.Providers, isAddedOrDropped) && !slices.ContainsFunc(seeds, isRewritten)
}

// completed names the providers that the tool will find no signed hashes for,
// and whose entries the cache completes.
func (s seeded) completed() (names []string) {
	for _, seed := range s.seeds {
		if seed.AddsSigned() {
			names = append(names, workspace.Name(seed.Address), seed.Address)
		}
	}
	return names
}
