package cachedir

import (
	"context"
	"errors"
	"slices"

	"github.com/procsafe/procsafe/cachedir/internal/providerlock"
	"github.com/procsafe/procsafe/cachedir/internal/settings"
	"github.com/procsafe/procsafe/cachedir/internal/stage"
	"github.com/procsafe/procsafe/cachedir/internal/store"
	"github.com/procsafe/procsafe/cachedir/internal/tree"
	"github.com/procsafe/procsafe/internal/groupdir"
)

var errElsewhere = errors.New("the tool installed providers into another directory than the init's arguments and environment name, " +
	"and their links there are broken: give InitFunc the Workspace that the tool really uses")

// ranElsewhere reports that the tool has installed providers, and none is in
// the workspace. Their links, wherever they are, end with the stage.
func ranElsewhere(p plan, s seeded, staged *stage.Stage, lock providerlock.File) bool {
	slots, _ := store.Links(staged.Plugins)
	links, installed := p.Workspace.Links(), false
	for slot := range slots {
		if _, here := links[slot]; here {
			return false
		}
		changed := lock.Text != p.Workspace.Lock.Text && (p.forecast.Requires(slot.Address) || lock.Text != s.lockText)
		installed = installed || staged.IsDownload(slot) || changed && lock.HashesOf(slot.Address, slot.Version) != nil
	}
	return installed
}

// kept names the providers that an attempt has left in the workspace.
type kept struct {
	downloaded []store.Slot
	linked     []store.Slot // to the store, whoever downloaded them; none after a failure
}

// keep leaves the workspace with no link into the stage. A failed init's finished
// downloads are stored too, so that a retry need not repeat them.
func (c *Cache) keep(ctx context.Context, p plan, staged *stage.Stage, lock providerlock.File, failed *Error) (k kept, err error) {
	var downloads []store.Package
	if failed == nil || !failed.stopped() {
		downloads = c.shareable(ctx, p, staged, lock)
	}
	err = c.store.WithoutPrune(ctx, func(ctx context.Context) (err error) {
		sources, err := store.Links(staged.Plugins)
		if err != nil {
			return err
		}
		if err := groupdir.ShareTree(staged.Plugins); err != nil { // the tool has written with its umask
			return err
		}
		for _, pkg := range downloads {
			err := c.store.Publish(ctx, pkg, pkg.In(staged.Plugins))
			if err == nil {
				sources[pkg.Slot], k.downloaded = c.store.Files(pkg), append(k.downloaded, pkg.Slot)
				err = p.Record(ctx, pkg, lock)
			}
			if err != nil {
				c.log.WarnContext(ctx, "could not store a provider", "provider", pkg.String(), "error", err)
			}
		}
		links := p.Workspace.Links()
		for slot, source := range sources {
			if store.IsInWork(source) {
				source = tree.RealPath(source) // offline, the tool links to the stage's other link
			}
			switch {
			case !store.IsInWork(links[slot]):
			case source != "": // in the store, or in a mirror's directory
				err = errors.Join(err, tree.Link(source, slot.In(p.Workspace.Providers)))
			case failed == nil:
				c.log.InfoContext(ctx, "kept a provider out of the cache", "provider", slot.String(), "reason", whyNotShared(p))
				k.downloaded = append(k.downloaded, slot)
				err = errors.Join(err, p.Workspace.Adopt(slot, slot.In(staged.Plugins)))
			}
		}
		packages, listErr := p.Workspace.Packages()
		for _, pkg := range packages {
			// Another version is left from before an upgrade.
			if failed == nil && lock.Entries[pkg.Address].Version == pkg.Version {
				c.store.Use(pkg)
				k.linked = append(k.linked, pkg.Slot)
			}
		}
		return errors.Join(err, listErr, c.store.Register(tree.RealPath(p.Workspace.Providers), packages))
	})
	return k, err
}

// shareable returns the downloads that other workspaces may be given: this one
// could not choose their bytes, and its lock file has their hash.
func (c *Cache) shareable(ctx context.Context, p plan, staged *stage.Stage, lock providerlock.File) (packages []store.Package) {
	if !p.shares() || p.Workspace.UsedPluginDir() {
		return nil
	}
	for slot := range p.Workspace.Links() {
		hashes := lock.HashesOf(slot.Address, slot.Version)
		if hashes == nil || !staged.IsDownload(slot) {
			continue
		}
		if digest, err := staged.Hash(ctx, slot); err != nil {
			c.log.WarnContext(ctx, "could not store a provider", "provider", slot.String(), "error", err)
		} else if slices.Contains(hashes, digest.H1()) {
			packages = append(packages, store.Package{Slot: slot, Digest: digest})
		}
	}
	if len(packages) > 0 && settings.Read(p.inv) != p.settings {
		return nil // the tool may have seen either
	}
	return packages
}

func whyNotShared(p plan) string {
	switch {
	case !p.shares():
		return "the workspace can choose its bytes: " + p.settings.Private
	case p.Workspace.UsedPluginDir():
		return "the workspace can choose its bytes: it has -plugin-dir"
	default:
		return "the lock file lacks its hash, or it could not be stored"
	}
}
