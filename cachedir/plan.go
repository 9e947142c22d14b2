package cachedir

import (
	"context"
	"slices"
	"strings"

	"github.com/procsafe/procsafe/cachedir/internal/forecast"
	"github.com/procsafe/procsafe/cachedir/internal/providerlock"
	"github.com/procsafe/procsafe/cachedir/internal/registry"
	"github.com/procsafe/procsafe/cachedir/internal/replay"
	"github.com/procsafe/procsafe/cachedir/internal/schedule"
	"github.com/procsafe/procsafe/cachedir/internal/settings"
	"github.com/procsafe/procsafe/cachedir/internal/store"
	"github.com/procsafe/procsafe/cachedir/internal/tfconfig"
	"github.com/procsafe/procsafe/cachedir/internal/workspace"
	"github.com/procsafe/procsafe/internal/tf"
)

// A request is the init that an attempt is asked to run.
type request struct {
	tf.Invocation
	tool     replay.Tool
	cautious bool // see [history.cautious]
	offline  bool // with the store in place of the registry
}

// A plan is what is known before the tool runs.
type plan struct {
	replay.Init
	inv      tf.Invocation
	settings settings.Settings
	forecast forecast.Forecast
	seeds    []replay.Seed // what the store can serve
}

func (c *Cache) plan(ctx context.Context, req request) plan {
	ws := workspace.Open(req.Invocation)
	p := plan{inv: req.Invocation, settings: settings.Read(req.Invocation)}
	p.forecast = forecast.Make(c.store, tfconfig.Scan(ctx, req.Dir), ws.Lock, p.upgrades())
	p.Init = replay.Init{
		Store: c.store, Workspace: ws, Settings: p.settings.Key, Tool: req.tool, Cautious: req.cautious,
		Enabled: p.shares() && !c.opts.NoReplay && req.Value("lockfile") == "" && ws.LockRestorable(),
	}
	if !req.offline {
		p.Now, _ = c.store.Now() // without it, records do not expire
		p.Registry = registry.New(func() settings.Routes { return settings.ReadRoutes(req.Invocation) }, c.network)
	}
	if ws.LockKnown && p.settings.Key != "" {
		p.seeds = p.Seeds(ctx, p.forecast)
	}
	return p
}

func (p plan) upgrades() bool { return p.inv.Bool("upgrade", false) }

// shares reports whether what this init downloads can go into the store.
func (p plan) shares() bool { return p.settings.Private == "" }

func (p plan) hasSeed(provider forecast.Provider) bool {
	return slices.ContainsFunc(p.seeds, func(s replay.Seed) bool { return tfconfig.Name(s.Address) == provider.Name })
}

// completed names the providers that the tool will find no signed hashes for,
// and whose entries the cache completes.
func (s seeded) completed() (names []string) {
	for _, seed := range s.seeds {
		if seed.AddsSigned() {
			names = append(names, tfconfig.Name(seed.Address), seed.Address)
		}
	}
	return names
}

// downloads lists what the tool will have to fetch and other inits could share.
func (p plan) downloads() (downloads []schedule.Download) {
	if !p.shares() || !p.Workspace.LockKnown {
		return nil
	}
	for _, provider := range p.forecast.Providers {
		var hashes []string
		var installed, stored bool
		for _, address := range tfconfig.Addresses(provider.Name) {
			locked := store.Slot{Address: address, Version: provider.Locked, Platform: store.Platform}
			hashes = append(hashes, p.Workspace.Lock.HashesOf(address, provider.Version)...)
			installed = installed || provider.Version == provider.Locked && p.Workspace.HasCopy(locked)
			stored = stored || p.Store.Packages(locked) != nil
		}
		// Without replay, another's download serves only through an h1 in the lock
		// file. If the release is stored and is no seed, that h1 is not its own.
		shareable := p.Enabled || !stored && slices.ContainsFunc(hashes, func(hash string) bool { return strings.HasPrefix(hash, "h1:") })
		switch {
		case installed || !shareable || p.hasSeed(provider):
		case len(hashes) == 0 && !slices.ContainsFunc(tfconfig.Addresses(provider.Name), p.CanConfirm):
		case provider.Version != "":
			downloads = append(downloads, schedule.Release(p.Settings, provider.Name, provider.Version, hashes))
		default:
			downloads = append(downloads, schedule.AnyRelease(p.Settings, provider.Name, provider.Constraints))
		}
	}
	// A lock file probably lists the providers of remote modules already.
	if p.forecast.Incomplete && p.Enabled && (len(p.Workspace.Lock.Entries) == 0 || p.upgrades()) {
		for _, source := range p.forecast.RemoteModules {
			downloads = append(downloads, schedule.ModuleProviders(p.Settings, source))
		}
	}
	return downloads
}

// correctForecast helps the next init of the same configuration.
func (c *Cache) correctForecast(ctx context.Context, p plan, lock providerlock.File) {
	if !p.shares() || !p.Workspace.LockKnown || p.Workspace.UsedPluginDir() {
		return
	}
	if err := p.forecast.Correct(c.store, lock); err != nil {
		c.log.DebugContext(ctx, "could not remember which providers a configuration needs", "error", err)
	}
}
