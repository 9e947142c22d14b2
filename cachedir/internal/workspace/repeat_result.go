package unchanged

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/procsafe/procsafe/cachedir/internal/forecast"
	"github.com/procsafe/procsafe/cachedir/internal/store"
	"github.com/procsafe/procsafe/cachedir/internal/workspace"
	"github.com/procsafe/procsafe/internal/tf"
)

// checkProviders fails unless the lock file pins just what the modules require, and has the hash of what
// is installed. The tool writes that file too, so only this can tell its changes from someone's edit.
//
// An entry that no module requires is one for the state, and a later init drops it once its resources are gone.
func checkProviders(ctx context.Context, inv tf.Invocation, s *snapshot, packages store.Packages) error {
	lock, err := workspace.ParseLock(s.lockText)
	if err != nil {
		return errors.New("the lock file is not understood")
	}
	var locked []string
	for address, entry := range lock.Entries {
		locked = append(locked, forecast.Name(address))
		release := store.Release{Address: address, Version: entry.Version, Platform: store.Platform}
		digest, err := packages.DigestOf(ctx, release, release.In(providersDir(inv)))
		if err != nil || !slices.Contains(entry.Hashes, digest.H1()) {
			return errors.New("the lock file lacks the hash of an installed provider")
		}
	}
	required := slices.Sorted(maps.Keys(forecast.Scan(ctx, s.moduleDirs...).Providers))
	if slices.Sort(locked); !slices.Equal(locked, required) {
		return errors.New("the lock file has other providers than the modules require")
	}
	return ctx.Err()
}
