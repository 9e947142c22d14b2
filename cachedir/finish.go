package cachedir

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/procsafe/procsafe/cachedir/internal/store"
	"github.com/procsafe/procsafe/cachedir/internal/tfconfig"
	"github.com/procsafe/procsafe/internal/providerlock"
)

var errElsewhere = errors.New("the tool installed providers into another directory than the init's arguments and environment name, " +
	"and their links there are broken: give InitFunc the Workspace that the tool really uses")

// finish leaves the workspace with a valid lock file and no link to the stage,
// however the tool ended. It can find that a success was none.
func (a *attempt) finish(ctx context.Context, failed *failure) (*failure, error) {
	ctx = context.WithoutCancel(ctx)
	if a.ws.usedPluginDir() {
		a.settings.Private = "it has -plugin-dir"
	}
	links := a.ws.links()
	after, readable := a.ws.readLock()
	if failed != nil && !failed.stopped() && a.rejectedDamage(ctx, failed.text) {
		failed.cause = causeDamaged
	}
	undone, lockErr := a.completeLock(ctx, after, links, failed == nil)
	if undone == nil && failed == nil && a.lostSeed(ctx, links) {
		undone = &causeDamaged
	}
	if undone != nil && failed == nil {
		failed = &failure{Error: &Error{Err: errors.New(undone.name), cause: *undone, undone: true}}
	}
	if failed == nil && a.ranElsewhere(after, links) {
		return nil, errElsewhere
	}
	var downloads []store.Package
	if failed == nil || !failed.stopped() {
		downloads = a.vouchedDownloads(ctx, after, links)
	}
	err := a.store.WithoutPrune(ctx, func(ctx context.Context) error {
		stored := a.publish(ctx, downloads, after)
		return errors.Join(a.relink(ctx, links, stored, failed == nil), a.register(ctx, after, failed == nil))
	})
	if failed != nil || err != nil {
		a.ws.dropBrokenLinks()
	} else if readable {
		a.rememberNeeds(ctx, after)
	}
	return failed, errors.Join(lockErr, err)
}

// rejectedDamage reads the seeds that the tool complained of. The words differ
// by tool, version and user, so the content decides.
func (a *attempt) rejectedDamage(ctx context.Context, text string) (found bool) {
	for _, seed := range a.seeds {
		if mentions(text, tfconfig.Name(seed.Address)) && a.store.Damaged(ctx, seed.Package) {
			found = true
		}
	}
	return found
}

// lostSeed reports one that was damaged or set aside after the tool checked it.
func (a *attempt) lostSeed(ctx context.Context, links map[store.Slot]string) bool {
	return slices.ContainsFunc(a.seeds, func(s seed) bool { return links[s.Slot] != "" && !a.store.Sound(ctx, s.Package) })
}

// ranElsewhere reports that the tool has installed providers, and none is in
// the workspace. Their links, wherever they are, end with the stage.
func (a *attempt) ranElsewhere(after providerlock.File, links map[store.Slot]string) bool {
	staged, _ := store.Links(a.stage())
	installed := false
	for slot := range staged {
		if _, here := links[slot]; here {
			return false
		}
		_, needed := a.forecast.needs[tfconfig.Name(slot.Address)]
		changed := after.Text != a.ws.before.Text && (needed || after.Text != a.ws.primed)
		installed = installed || a.isDownload(slot) || changed && after.HashesOf(slot.Address, slot.Version) != nil
	}
	return installed
}

// relink points the workspace's links past the stage.
func (a *attempt) relink(ctx context.Context, links map[store.Slot]string, stored map[store.Slot]store.Package, succeeded bool) (err error) {
	staged, _ := store.Links(a.stage())
	for slot, pkg := range stored {
		staged[slot] = a.store.Files(pkg)
	}
	for slot, source := range staged {
		switch {
		case !store.IsInWork(links[slot]):
		case source != "": // in the store, or in a mirror's directory
			err = errors.Join(err, link(source, slot.In(a.ws.providers)))
		case succeeded:
			a.log.InfoContext(ctx, "kept a provider out of the cache", "provider", slot.String(), "reason", a.whyNotShared())
			a.noteDownload(ctx, slot)
			err = errors.Join(err, a.ws.adopt(slot, slot.In(a.stage())))
		}
	}
	return err
}

func (a *attempt) whyNotShared() string {
	if !a.shares() {
		return "the workspace can choose its bytes: " + a.settings.Private
	}
	return "the lock file does not vouch for it, or it could not be stored"
}

func (a *attempt) noteDownload(ctx context.Context, slot store.Slot) {
	if !slices.Contains(a.report.Downloaded, slot.String()) {
		a.report.Downloaded = append(a.report.Downloaded, slot.String())
		a.log.InfoContext(ctx, "downloaded provider", "provider", slot.String())
	}
}

// register protects the workspace's packages from Prune, and reports them.
func (a *attempt) register(ctx context.Context, after providerlock.File, succeeded bool) error {
	var linked []store.Package
	for _, target := range a.ws.links() {
		if pkg, stored := store.PackageAt(target); stored {
			linked = append(linked, pkg)
		}
	}
	if linked == nil {
		return nil
	}
	slices.SortFunc(linked, func(a, b store.Package) int { return strings.Compare(a.ID(), b.ID()) })
	a.report.Reused = nil
	for _, pkg := range linked {
		if !succeeded || after.Entries[pkg.Address].Version != pkg.Version {
			continue // left from before an upgrade
		}
		a.store.Use(pkg)
		if !slices.Contains(a.report.Downloaded, pkg.String()) {
			a.report.Reused = append(a.report.Reused, pkg.String())
			a.log.InfoContext(ctx, "reused provider", "provider", pkg.String())
		}
	}
	return a.store.Register(realPath(a.ws.providers), linked)
}

func (a *attempt) rememberNeeds(ctx context.Context, after providerlock.File) {
	if needs := a.forecast.correction(a.ws.before, after); needs != nil && a.shares() {
		if err := a.store.RememberNeeds(a.forecast.key(), needs); err != nil {
			a.log.DebugContext(ctx, "could not remember which providers a configuration needs", "error", err)
		}
	}
}
