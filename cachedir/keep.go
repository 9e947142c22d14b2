package cachedir

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/procsafe/procsafe/cachedir/internal/store"
	"github.com/procsafe/procsafe/cachedir/internal/workspace"
	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/internal/tf"
)

var errElsewhere = errors.New("the tool installed providers into another directory than the init's arguments and environment name, " +
	"and their links there are broken: give InitFunc the Workspace that the tool really uses")

// ranElsewhere reports that the tool has installed providers, and none is in
// the workspace. Their links, wherever they are, end with the stage.
func (a *attempt) ranElsewhere() bool {
	for release := range a.links {
		if disk.Exists(release.In(a.stage.Plugins)) {
			return false
		}
	}
	releases, _ := store.Links(a.stage.Plugins)
	return slices.ContainsFunc(slices.Collect(maps.Keys(releases)), func(release store.Release) bool {
		// A seed leaves no trace in the stage when the tool takes it, only in the lock file.
		isLocked := a.lock.HashesOf(release.Address, release.Version) != nil
		isToolsDoing := a.plan.forecast.Requires(release.Address) || a.lock.Text != a.seeded.lockText
		isTaken := isLocked && isToolsDoing && a.lock.Text != a.plan.Workspace.Lock.Text
		return isTaken || a.stage.IsDownload(release)
	})
}

// kept names the providers that an attempt has left in the workspace.
type kept struct {
	downloaded []store.Release
	linked     []store.Release // from the store, whoever downloaded them; none after a failure
}

// keep leaves the workspace with no symbolic link into the cache. A failed init's finished
// downloads are stored too, so that a retry need not repeat them.
func (a *attempt) keep(ctx context.Context) (k kept, err error) {
	if a.failed != nil {
		if err := a.putBack(); err != nil {
			return k, err
		}
		if _, a.links, err = a.plan.Workspace.Reread(); err != nil {
			return k, err
		}
	}
	downloads := a.shareable(ctx)
	if err := disk.ShareTree(a.stage.Plugins); err != nil { // the tool has written with its umask
		return k, err
	}
	if k.downloaded, err = a.publish(ctx, downloads); err != nil {
		return k, err
	}
	installed, private, err := a.replaceLinks(ctx)
	if k.downloaded = append(k.downloaded, private...); err != nil || a.failed.stopped() {
		return k, err
	}
	for _, seed := range a.seeded.early {
		installed = append(installed, seed.Release)
	}
	for _, release := range installed {
		if err := a.plan.usersCache.Fill(ctx, a.plan.Workspace, release); err != nil {
			a.log.WarnContext(ctx, "could not add a provider to the plugin cache", "provider", release.String(), "error", err)
		}
	}
	if a.failed == nil {
		k.linked = a.use()
	}
	return k, nil
}

// putBack leaves a failed init's workspace with the providers that the plain tool would have left.
func (a *attempt) putBack() error {
	if !progressPattern.MatchString(tf.StripColor(a.failed.Output)) {
		// The tool never came to install providers, perhaps because a release is withdrawn. With
		// those that were placed ahead of it, a plan would run that the plain tool refuses.
		if err := a.withdrawEarly(); err != nil {
			return err
		}
	}
	for _, seed := range a.seeded.had {
		if !a.failed.undone && !a.plan.Workspace.Has(seed.Release) && a.packages.Has(seed.Package) {
			if err := a.install(seed); err != nil {
				return err
			}
		}
	}
	return nil
}

// replaceLinks gives the workspace what its links into the stage lead to, since those end with
// the stage. It returns these releases, and those among them that the store has not taken.
func (a *attempt) replaceLinks(ctx context.Context) (installed, private []store.Release, err error) {
	sources, err := store.Links(a.stage.Plugins)
	if err != nil {
		return nil, nil, err
	}
	for release, target := range a.links {
		path := release.In(a.plan.Workspace.Providers)
		if !store.IsInWork(target) {
			if _, stored := store.PackageAt(target); stored {
				_ = store.Place(target, path) // an earlier release's link, which serves on in a read-only workspace
			}
			continue
		}
		source, inStage := sources[release]
		if store.IsInWork(source) {
			source = disk.RealPath(source) // offline, the tool links to the stage's other link
		}
		switch _, stored := store.PackageAt(source); {
		case stored:
			err = errors.Join(err, store.Place(source, path))
		case source != "": // in a mirror or the user's plugin cache, which the plain tool links to as well
			err = errors.Join(err, store.Link(source, path))
		case inStage && !a.failed.stopped(): // the tool links a download only once it is whole
			a.log.InfoContext(ctx, "kept a provider out of the cache", "provider", release.String(), "reason", whyNotShared(a.plan))
			private = append(private, release)
			err = errors.Join(err, store.Place(release.In(a.stage.Plugins), path))
		default:
			continue
		}
		installed = append(installed, release)
	}
	return installed, private, err
}

// publish moves downloads into the store, and leaves links to them in the stage,
// where Prune respects them.
func (a *attempt) publish(ctx context.Context, downloads []store.Package) (stored []store.Release, err error) {
	if len(downloads) == 0 {
		return nil, nil
	}
	err = a.packages.WithoutPrune(ctx, func(ctx context.Context) error {
		for _, pkg := range downloads {
			path := pkg.In(a.stage.Plugins)
			err := a.packages.Publish(ctx, pkg, path)
			if err == nil {
				stored = append(stored, pkg.Release)
				// The download is still there if another init was first.
				if err := errors.Join(disk.RemoveTree(path), store.Link(a.packages.Files(pkg), path)); err != nil {
					return err
				}
				err = a.plan.Record(ctx, pkg, a.lock)
			}
			if err != nil {
				a.log.WarnContext(ctx, "could not store a provider", "provider", pkg.String(), "error", err)
			}
		}
		return nil
	})
	return stored, err
}

// use returns the locked providers that the workspace has from the store, and notes their use.
func (a *attempt) use() (releases []store.Release) {
	for release, target := range a.links {
		if a.lock.Entries[release.Address].Version != release.Version {
			continue // left from before an upgrade
		}
		for _, pkg := range a.packages.Of(release) {
			if linked, _ := store.PackageAt(target); linked == pkg || a.plan.Workspace.Holds(release, a.packages.Files(pkg)) {
				a.packages.Use(pkg)
				releases = append(releases, release)
			}
		}
	}
	return releases
}

// shareable returns the downloads that other workspaces may be given: this one
// could not choose their bytes, and its lock file has their hash.
func (a *attempt) shareable(ctx context.Context) (packages []store.Package) {
	if a.failed.stopped() || !a.plan.shares() || a.plan.Workspace.UsedPluginDir() {
		return nil
	}
	for release := range a.links {
		hashes := a.lock.HashesOf(release.Address, release.Version)
		if hashes == nil || !a.stage.IsDownload(release) {
			continue
		}
		if digest, err := a.stage.Hash(ctx, release); err != nil {
			a.log.WarnContext(ctx, "could not store a provider", "provider", release.String(), "error", err)
		} else if slices.Contains(hashes, digest.H1()) {
			packages = append(packages, store.Package{Release: release, Digest: digest})
		}
	}
	if len(packages) > 0 && workspace.ReadCLIConfig(a.inv).Settings() != a.plan.settings {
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
