package cachedir

import (
	"context"
	"os"
	"slices"

	"github.com/procsafe/procsafe/cachedir/internal/forecast"
	"github.com/procsafe/procsafe/cachedir/internal/replay"
	"github.com/procsafe/procsafe/cachedir/internal/stage"
	"github.com/procsafe/procsafe/cachedir/internal/tree"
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
func (c *Cache) seed(ctx context.Context, p plan, staged *stage.Stage) (s seeded, err error) {
	err = c.store.WithoutPrune(ctx, func(context.Context) error {
		for _, seed := range p.seeds {
			if !c.store.Has(seed.Package) {
				continue // pruned since the plan was made
			}
			if err := tree.Link(c.store.Files(seed.Package), seed.In(staged.Plugins)); err != nil {
				c.log.WarnContext(ctx, "could not offer a cached provider", "provider", seed.String(), "error", err)
				continue
			}
			s.seeds = append(s.seeds, seed)
			if p.Workspace.Has(seed.Slot) {
				s.had = append(s.had, seed)
			}
		}
		return nil
	})
	if err != nil {
		return seeded{}, err
	}
	if s.lockText, err = p.AddH1(s.seeds); err != nil {
		c.log.WarnContext(ctx, "could not add remembered hashes to the lock file", "error", err)
		s.seeds = slices.DeleteFunc(s.seeds, func(seed replay.Seed) bool { return seed.NeedsH1() && os.Remove(seed.In(staged.Plugins)) == nil })
	}
	if keepsLockFile(p, s.seeds) {
		// The tool hashes an installed provider once, and a cached one three times.
		for _, seed := range s.seeds {
			if !p.Workspace.Has(seed.Slot) && tree.Place(c.store.Files(seed.Package), seed.In(p.Workspace.Providers)) == nil {
				s.early = append(s.early, seed)
			}
		}
	}
	offerUsersCache(ctx, p, staged)
	s.env = staged.Env(slices.ContainsFunc(s.seeds, replay.Seed.Unlocked))
	return s, nil
}

// keepsLockFile reports whether the tool is expected to leave the lock file as it
// is. When Terraform rewrites it, an installed provider keeps its old constraints.
func keepsLockFile(p plan, seeds []replay.Seed) bool {
	entries := p.Workspace.Lock.Entries
	if p.upgrades() || len(p.forecast.RemoteModules) > 0 && !p.Workspace.LockRestorable() || p.forecast.Incomplete || p.Cautious || len(seeds) != len(entries) {
		return false
	}
	differs := func(provider forecast.Provider) bool {
		return provider.Locked == "" || !p.forecast.Requires(provider.Name)
	}
	changes := func(s replay.Seed) bool { return s.Replays() || entries[s.Address].Disordered }
	return !slices.ContainsFunc(p.forecast.Providers, differs) && !slices.ContainsFunc(seeds, changes)
}

// tidy runs however an attempt ends, also on a panic. It takes out of the
// workspace what was there only for the tool.
func tidy(p plan, s seeded) {
	p.Workspace.DropBrokenLinks()
	p.Workspace.DropStagedPluginDir()
	if s.lockText == "" {
		return
	}
	if lock, _ := p.Workspace.ReadLock(); lock.Text == s.lockText {
		_ = p.Workspace.RestoreLock() // it is valid either way, and the next init mends it
	}
}
