package replay

import (
	"context"
	"errors"
	"slices"

	"github.com/procsafe/procsafe/cachedir/internal/providerlock"
	"github.com/procsafe/procsafe/cachedir/internal/registry"
	"github.com/procsafe/procsafe/cachedir/internal/store"
)

// confirm asks the registry about the seeds that replay hashes, as far as due
// picks them, and leaves out those that it does not bear out. A release can be
// published again with other bytes, and colleagues would then reject the lock file.
func (in Init) confirm(ctx context.Context, seeds []Seed, due func(Seed) bool) (kept []Seed) {
	var asked []Seed
	var slots []store.Slot
	for _, seed := range seeds {
		if seed.Replays() && !seed.confirmed && in.Registry != nil && due(seed) {
			asked, slots = append(asked, seed), append(slots, seed.Slot)
		} else {
			kept = append(kept, seed)
		}
	}
	if len(asked) == 0 {
		return kept
	}
	current, errs := in.Registry.Checksums(ctx, slots)
	for i, seed := range asked {
		if seed.confirmed = true; seed.standsWith(current[i], errs[i]) {
			kept = append(kept, seed)
		}
	}
	return kept
}

// standsWith judges the seed by the checksums that its release has now. With no
// answer, only a lock file can vouch for it.
func (s Seed) standsWith(current []string, err error) bool {
	if err != nil {
		return !s.Unlocked() && !errors.Is(err, registry.ErrWithdrawn)
	}
	return !slices.ContainsFunc(s.installs, func(install store.Install) bool {
		remembered := providerlock.Union(zipHashes(install.Added))
		return !slices.Equal(providerlock.Without(remembered, s.locked), providerlock.Without(current, s.locked))
	})
}
