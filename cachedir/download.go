package cachedir

import (
	"context"
	"errors"
	"os"
	"slices"
	"sync"

	"github.com/procsafe/procsafe/cachedir/internal/settings"
	"github.com/procsafe/procsafe/cachedir/internal/store"
	"github.com/procsafe/procsafe/cachedir/internal/tree"
	"github.com/procsafe/procsafe/internal/providerlock"
)

// A download is a package that the tool unpacked in the stage.
type download struct {
	stamp  tree.Stamp
	digest providerlock.Digest
}

func (a *attempt) isDownload(slot store.Slot) bool {
	info, err := os.Lstat(slot.In(a.stage()))
	return err == nil && info.IsDir()
}

// hash also writes the download to the disk.
func (a *attempt) hash(ctx context.Context, slot store.Slot) (providerlock.Digest, error) {
	dir := slot.In(a.stage())
	stamp, err := tree.StampOf(dir)
	if known := a.hashed[slot]; err != nil || known.stamp == stamp {
		return known.digest, err
	}
	var syncing sync.WaitGroup
	var syncErr error
	syncing.Go(func() { syncErr = tree.Sync(dir) })
	digest, err := providerlock.HashDir(ctx, dir)
	syncing.Wait()
	if err = errors.Join(err, syncErr); err == nil {
		a.hashed[slot] = download{stamp, digest}
	}
	return digest, err
}

// vouchedDownloads returns those that may be shared: the workspace could not
// choose their bytes, and the lock file has their hash. That holds for the
// finished downloads of a failed init too.
func (a *attempt) vouchedDownloads(ctx context.Context, after providerlock.File, links map[store.Slot]string) (vouched []store.Package) {
	for slot := range links {
		hashes := after.HashesOf(slot.Address, slot.Version)
		if !a.shares() || hashes == nil || !a.isDownload(slot) {
			continue
		}
		if digest, err := a.hash(ctx, slot); err != nil {
			a.log.WarnContext(ctx, "could not store a provider", "provider", slot.String(), "error", err)
		} else if slices.Contains(hashes, digest.H1()) {
			vouched = append(vouched, store.Package{Slot: slot, Digest: digest})
		}
	}
	if len(vouched) > 0 && settings.Read(a.inv) != a.settings {
		return nil // the tool may have seen either
	}
	return vouched
}

// publish returns what is in the store now. The rest stays in the stage.
func (a *attempt) publish(ctx context.Context, downloads []store.Package, after providerlock.File) map[store.Slot]store.Package {
	stored := map[store.Slot]store.Package{}
	for _, pkg := range downloads {
		err := a.store.Publish(ctx, pkg, pkg.In(a.stage()))
		if err == nil {
			stored[pkg.Slot] = pkg
			a.noteDownload(ctx, pkg.Slot)
			err = a.learn(ctx, pkg, after)
		}
		if err != nil {
			a.log.WarnContext(ctx, "could not store a provider", "provider", pkg.String(), "error", err)
		}
	}
	return stored
}
