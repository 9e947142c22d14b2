package cachedir

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/procsafe/procsafe/cachedir/internal/providerlock"
	"github.com/procsafe/procsafe/cachedir/internal/settings"
	"github.com/procsafe/procsafe/cachedir/internal/stage"
	"github.com/procsafe/procsafe/cachedir/internal/store"
	"github.com/procsafe/procsafe/cachedir/internal/tree"
	"github.com/procsafe/procsafe/internal/disk"
)

// The stage takes the place of the user's own plugin cache, in which the tool would
// unpack over what other plans are running. So that one is read and filled here.

// abandonedAfter is longer than any copy of a provider takes.
const abandonedAfter = time.Hour

// usersCache returns "" if there is none.
func (p plan) usersCache() string {
	if dir := settings.PluginCache(p.inv, p.Tool.Program); !store.IsInWork(dir) {
		return dir
	}
	return "" // the stage of an init around this one
}

// offerUsersCache links into the stage what the store lacks and the lock file vouches
// for. The tool would download over any other package, through the link.
func offerUsersCache(ctx context.Context, p plan, staged *stage.Stage) {
	dir := p.usersCache()
	if dir == "" || !p.Workspace.LockKnown {
		return
	}
	for address, entry := range p.Workspace.Lock.Entries {
		slot := store.Slot{Address: address, Version: entry.Version, Platform: store.Platform}
		if !filepath.IsLocal(slot.Path()) || p.Workspace.Has(slot) || !tree.Modified(slot.In(staged.Plugins)).IsZero() {
			continue
		}
		digest, err := providerlock.HashDir(ctx, slot.In(dir))
		if err == nil && slices.Contains(p.Workspace.Lock.HashesOf(address, entry.Version), digest.H1()) {
			_ = tree.Link(slot.In(dir), slot.In(staged.Plugins)) // or else it is downloaded
		}
	}
}

// fillUsersCache adds the providers that it lacks. They are copies, since a plain init
// rewrites them in place.
func (c *Cache) fillUsersCache(ctx context.Context, p plan, slots []store.Slot) {
	dir := p.usersCache()
	if dir == "" {
		return
	}
	for _, slot := range slots {
		from, to := slot.In(p.Workspace.Providers), slot.In(dir)
		if len(tree.Names(to)) > 0 {
			continue
		}
		for _, name := range tree.Names(filepath.Dir(to)) {
			if path := filepath.Join(filepath.Dir(to), name); disk.IsTemp(name) && time.Since(tree.Modified(path)) > abandonedAfter {
				_ = os.RemoveAll(path) // the copy of a killed init is only litter
			}
		}
		if err := tree.Copy(ctx, from, to); err != nil && len(tree.Names(to)) == 0 {
			c.log.WarnContext(ctx, "could not add a provider to the plugin cache", "provider", slot.String(), "error", err)
		}
	}
}
