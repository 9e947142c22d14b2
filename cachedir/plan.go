package cachedir

import (
	"context"
	"log/slog"
	"slices"
	"strings"

	"github.com/procsafe/procsafe/cachedir/internal/forecast"
	"github.com/procsafe/procsafe/cachedir/internal/replay"
	"github.com/procsafe/procsafe/cachedir/internal/store"
	"github.com/procsafe/procsafe/cachedir/internal/workspace"
	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/internal/tf"
	"github.com/procsafe/procsafe/lockfile"
)

// A plan is what is known before the tool runs.
type plan struct {
	replay.Init
	inv        tf.Invocation
	settings   workspace.Settings
	usersCache workspace.PluginCache
	forecast   forecast.Forecast
	seeds      []replay.Seed // what the store can serve
}

// planAndClaim plans again after each wait, since the init that it waited for may have stored
// what was missing, and the workspace may have changed.
func (a *attempt) planAndClaim(ctx context.Context) (err error) {
	wait := func(provider string) (lockfile.Options, func()) {
		return a.waitOptions(ctx, "waiting for another init to fetch a provider", slog.String("provider", provider))
	}
	for claimed := false; !claimed && err == nil; {
		a.plan = a.newPlan(ctx)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if a.history.offline && !a.plan.servesOffline() {
			return errNotStored
		}
		claimed, err = a.claims.Take(ctx, a.plan.downloads(), wait)
	}
	return err
}

func (a *attempt) newPlan(ctx context.Context) plan {
	c, ws := a.cache, workspace.Open(a.inv)
	ws.MendUnrunnable(ctx, a.packages, a.log)
	config := workspace.ReadCLIConfig(a.inv)
	p := plan{inv: a.inv, settings: config.Settings()}
	p.forecast = forecast.Make(c.store, workspace.Scan(ctx, a.inv.Dir), ws.Lock, p.upgrades())
	p.Init = replay.Init{
		Packages: a.packages, Workspace: ws, Settings: p.settings.Key,
		Tool: identify(a.tool.executable()), Cautious: a.history.cautious(a.inv),
		Enabled: p.shares() && !c.opts.NoReplay && a.inv.Value("lockfile") == "" && ws.LockRestorable(),
	}
	p.Tool.Name, p.usersCache = a.history.toolName, config.PluginCache(p.Tool.Program)
	if !a.history.offline {
		p.Now, _ = disk.Now(c.store.Shelf.Root) // without it, records do not expire
		p.Registry = replay.NewRegistry(config.Routes, c.network)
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
	return slices.ContainsFunc(p.seeds, func(s replay.Seed) bool { return workspace.Name(s.Address) == provider.Name })
}

// downloads lists what the tool will have to fetch and other inits could share.
func (p plan) downloads() (downloads []forecast.Download) {
	if !p.shares() || !p.Workspace.LockKnown {
		return nil
	}
	for _, provider := range p.forecast.Providers {
		var hashes []string
		var installed, stored bool
		for _, address := range workspace.Addresses(provider.Name) {
			locked := store.Release{Address: address, Version: provider.Locked, Platform: store.Platform}
			hashes = append(hashes, p.Workspace.Lock.HashesOf(address, provider.Version)...)
			installed = installed || provider.Version == provider.Locked && p.Workspace.HasCopy(locked)
			stored = stored || p.Packages.Of(locked) != nil
		}
		// Without replay, another's download serves only through an h1 in the lock
		// file. If the release is stored and is no seed, that h1 is not its own.
		hasH1 := slices.ContainsFunc(hashes, func(hash string) bool { return strings.HasPrefix(hash, "h1:") })
		shareable := p.Enabled || hasH1 && !stored
		switch {
		case installed || !shareable || p.hasSeed(provider):
		case len(hashes) == 0 && !slices.ContainsFunc(workspace.Addresses(provider.Name), p.CanConfirm):
			// Nothing could vouch for another's download, so waiting for one is of no use.
		case provider.Version != "":
			downloads = append(downloads, forecast.OfRelease(p.Settings, provider.Name, provider.Version, hashes))
		default:
			downloads = append(downloads, forecast.OfAnyRelease(p.Settings, provider.Name, provider.Constraints))
		}
	}
	// A lock file probably lists the providers of remote modules already.
	if p.forecast.Incomplete && p.Enabled && (len(p.Workspace.Lock.Entries) == 0 || p.upgrades()) {
		for _, source := range p.forecast.RemoteModules {
			downloads = append(downloads, forecast.OfModuleProviders(p.Settings, source))
		}
	}
	return downloads
}

// correctForecast helps the next init of the same configuration.
func (a *attempt) correctForecast(ctx context.Context) {
	p := a.plan
	if !p.shares() || !p.Workspace.LockKnown || p.Workspace.UsedPluginDir() {
		return
	}
	if err := p.forecast.Correct(a.lock); err != nil {
		a.log.DebugContext(ctx, "could not remember which providers a configuration needs", "error", err)
	}
}
