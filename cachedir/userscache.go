package cachedir

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/procsafe/procsafe/cachedir/internal/store"
	"github.com/procsafe/procsafe/cachedir/internal/workspace"
	"github.com/procsafe/procsafe/internal/disk"
)

// The stage takes the place of the user's own plugin cache, in which the tool would
// unpack over what other plans are running. So that one is read and filled here.

// abandonedAfter is longer than any copy of a provider takes.
const abandonedAfter = time.Hour

// usersCache returns "" if there is none.
func (p plan) usersCache() string {
	if dir := workspace.PluginCache(p.inv, p.Tool.Program); !store.IsInWork(dir) {
		return dir
	}
	return "" // the stage of an init around this one
}

// offerUsersCache links into the stage what the store lacks and the lock file vouches
// for. The tool would download over any other package, through the link.
func (a *attempt) offerUsersCache(ctx context.Context) {
	dir := a.plan.usersCache()
	if dir == "" || !a.plan.Workspace.LockKnown {
		return
	}
	for address, entry := range a.plan.Workspace.Lock.Entries {
		release := store.Release{Address: address, Version: entry.Version, Platform: store.Platform}
		if !filepath.IsLocal(release.Path()) || a.plan.Workspace.Has(release) || disk.Exists(release.In(a.stage.Plugins)) {
			continue
		}
		digest, err := store.HashDir(ctx, release.In(dir))
		if err == nil && slices.Contains(a.plan.Workspace.Lock.HashesOf(address, entry.Version), digest.H1()) {
			_ = store.Link(release.In(dir), release.In(a.stage.Plugins)) // or else it is downloaded
		}
	}
}

// fillUsersCache adds the providers that it lacks. They are copies, since a plain init
// rewrites them in place.
func (a *attempt) fillUsersCache(ctx context.Context, releases []store.Release) {
	dir := a.plan.usersCache()
	if dir == "" {
		return
	}
	for _, release := range releases {
		from, to := release.In(a.plan.Workspace.Providers), release.In(dir)
		if len(disk.Names(to)) > 0 {
			continue
		}
		for _, name := range disk.Names(filepath.Dir(to)) {
			path := filepath.Join(filepath.Dir(to), name)
			if disk.IsTemp(name) && time.Since(disk.Modified(path)) > abandonedAfter {
				_ = os.RemoveAll(path) // the copy of a killed init is only litter
			}
		}
		if err := store.Copy(ctx, from, to); err != nil && len(disk.Names(to)) == 0 {
			a.log.WarnContext(ctx, "could not add a provider to the plugin cache", "provider", release.String(), "error", err)
		}
	}
}
