package cachedir

import (
	"context"
	"errors"
	"os"
	"slices"

	"github.com/procsafe/procsafe/cachedir/internal/providerlock"
	"github.com/procsafe/procsafe/cachedir/internal/settings"
	"github.com/procsafe/procsafe/cachedir/internal/stage"
	"github.com/procsafe/procsafe/cachedir/internal/store"
	"github.com/procsafe/procsafe/cachedir/internal/tree"
	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/internal/tf"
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
	linked     []store.Slot // from the store, whoever downloaded them; none after a failure
}

// keep leaves the workspace with no symbolic link into the cache. A failed init's finished
// downloads are stored too, so that a retry need not repeat them.
func (c *Cache) keep(ctx context.Context, p plan, s seeded, staged *stage.Stage, lock providerlock.File, failed *Error) (k kept, err error) {
	if failed != nil && !progressPattern.MatchString(tf.StripColor(failed.Output)) {
		// The tool never came to install providers, perhaps because a release is withdrawn. With
		// those that were placed ahead of it, a plan would run that the plain tool refuses.
		for _, seed := range s.early {
			if err := os.RemoveAll(seed.In(p.Workspace.Providers)); err != nil {
				return k, err
			}
		}
		s.early = nil
	}
	for _, seed := range s.had {
		if failed != nil && !failed.undone && !p.Workspace.Has(seed.Slot) && c.store.Has(seed.Package) {
			if err := tree.Place(c.store.Files(seed.Package), seed.In(p.Workspace.Providers)); err != nil {
				return k, err
			}
		}
	}
	var downloads []store.Package
	if failed == nil || !failed.stopped() {
		downloads = c.shareable(ctx, p, staged, lock)
	}
	if err := disk.ShareTree(staged.Plugins); err != nil { // the tool has written with its umask
		return k, err
	}
	if k.downloaded, err = c.publish(ctx, p, staged, lock, downloads); err != nil {
		return k, err
	}
	sources, err := store.Links(staged.Plugins)
	if err != nil {
		return k, err
	}
	var installed []store.Slot // by this attempt
	for slot, target := range p.Workspace.Links() {
		path := slot.In(p.Workspace.Providers)
		if !store.IsInWork(target) {
			if _, stored := store.PackageAt(target); stored {
				_ = tree.Place(target, path) // an earlier release's link, which serves on in a read-only workspace
			}
			continue
		}
		source, inStage := sources[slot]
		if store.IsInWork(source) {
			source = disk.RealPath(source) // offline, the tool links to the stage's other link
		}
		switch _, stored := store.PackageAt(source); {
		case stored:
			err = errors.Join(err, tree.Place(source, path))
		case source != "": // in a mirror or the user's plugin cache, which the plain tool links to as well
			err = errors.Join(err, tree.Link(source, path))
		case inStage && (failed == nil || !failed.stopped()): // the tool links a download only once it is whole
			c.log.InfoContext(ctx, "kept a provider out of the cache", "provider", slot.String(), "reason", whyNotShared(p))
			k.downloaded = append(k.downloaded, slot)
			err = errors.Join(err, tree.Place(slot.In(staged.Plugins), path))
		default:
			continue
		}
		installed = append(installed, slot)
	}
	if err != nil || failed != nil && failed.stopped() {
		return k, err
	}
	for _, seed := range s.early {
		installed = append(installed, seed.Slot)
	}
	c.fillUsersCache(ctx, p, installed)
	if failed == nil {
		k.linked = c.use(p, lock)
	}
	return k, nil
}

// publish moves downloads into the store, and leaves links to them in the stage,
// where Prune respects them.
func (c *Cache) publish(ctx context.Context, p plan, staged *stage.Stage, lock providerlock.File, downloads []store.Package) (stored []store.Slot, err error) {
	if len(downloads) == 0 {
		return nil, nil
	}
	err = c.store.WithoutPrune(ctx, func(ctx context.Context) error {
		for _, pkg := range downloads {
			path := pkg.In(staged.Plugins)
			err := c.store.Publish(ctx, pkg, path)
			if err == nil {
				stored = append(stored, pkg.Slot)
				// The download is still there if another init was first.
				if err := errors.Join(disk.RemoveTree(path), tree.Link(c.store.Files(pkg), path)); err != nil {
					return err
				}
				err = p.Record(ctx, pkg, lock)
			}
			if err != nil {
				c.log.WarnContext(ctx, "could not store a provider", "provider", pkg.String(), "error", err)
			}
		}
		return nil
	})
	return stored, err
}

// use returns the locked providers that the workspace has from the store, and notes their use.
func (c *Cache) use(p plan, lock providerlock.File) (slots []store.Slot) {
	for slot, target := range p.Workspace.Links() {
		if lock.Entries[slot.Address].Version != slot.Version {
			continue // left from before an upgrade
		}
		for _, pkg := range c.store.Packages(slot) {
			if linked, _ := store.PackageAt(target); linked == pkg || p.Workspace.Holds(slot, c.store.Files(pkg)) {
				c.store.Use(pkg)
				slots = append(slots, slot)
			}
		}
	}
	return slots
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
