// Package replay decides which stored packages an init can use, and gives its
// lock file the hashes that downloading them would have.
//
// The tools take a package from a plugin cache only if the lock file has its h1
// hash, and then record nothing more. So the hashes that each real install adds
// to a lock file are kept with the package, and are replayed for an init with
// the same tool, the same installation settings and the same hashes to start from,
// if the registry still lists those hashes.
package replay

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/procsafe/procsafe/cachedir/internal/forecast"
	"github.com/procsafe/procsafe/cachedir/internal/store"
	"github.com/procsafe/procsafe/cachedir/internal/workspace"
)

// spareVersions are offered for a range of versions. The tool takes the newest,
// unless that is a prerelease or has been withdrawn.
const spareVersions = 4

// lifetime bounds how long a replay can differ from a download, as after the
// registry has signed a release anew, or the tool was upgraded behind a shim.
const lifetime = 24 * time.Hour

// An Init is one run of the tool, as far as its lock file depends on it.
type Init struct {
	Packages  store.Packages
	Workspace *workspace.Workspace
	Settings  string // the same for inits that get providers from the same places
	Tool      Tool
	Enabled   bool // hashes may be added to the lock file

	// Registry is nil in an outage, when only a lock file can vouch for a package.
	Registry *Registry

	// Cautious offers no package that could turn out wrong once the tool has run.
	Cautious bool

	// Now is by the store's clock. With the zero time, no record is too old.
	Now time.Time
}

// A Tool is what is known of the program before it runs. Terraform and OpenTofu
// check and record different hashes.
type Tool struct {
	Name    string // as a lock file's header has it, if an earlier attempt has shown it
	Program string // the base name of the executable, if known
	Build   int64  // the size of the executable, if known: versions record different hashes too
}

// rulesOut reports whether the install is known to be another tool's.
func (t Tool) rulesOut(install store.Install) bool {
	if t.Build != 0 && install.Build != 0 && t.Build != install.Build {
		return true
	}
	if t.Name != "" {
		return install.Tool != t.Name
	}
	for _, name := range []string{"tofu", "terraform"} {
		if strings.HasPrefix(t.Program, name) {
			return install.Tool != name && install.Program != t.Program
		}
	}
	return false
}

// A Seed is a stored package that the tool will accept from its plugin cache. No
// other may be linked there: the tool downloads over one that it rejects,
// through the link.
type Seed struct {
	store.Package
	locked    []string        // its hashes in the lock file
	installs  []store.Install // what a download would add to them, if anything
	confirmed bool            // the registry has been asked about those
}

// Unlocked reports that the lock file has no hash for the seed. The tool then
// has to take it unverified, and [Init.Complete] checks it afterwards.
func (s Seed) Unlocked() bool { return len(s.locked) == 0 }

// Replays reports whether the lock file will gain hashes for the seed.
func (s Seed) Replays() bool { return len(s.installs) > 0 }

// AddsSigned reports whether the registry's zh: hashes are among those.
func (s Seed) AddsSigned() bool { return s.Replays() && len(zipHashes(s.installs[0].Added)) > 0 }

// Seeds returns those for the providers of the forecast. If that is incomplete,
// every other stored provider is offered too, and [Init.Complete] asks the
// registry about those that the tool has taken.
func (in Init) Seeds(ctx context.Context, expected forecast.Forecast) (seeds []Seed) {
	providers := map[string]forecast.Provider{}
	guesses := expected.Incomplete && in.Enabled && !in.Cautious
	if guesses {
		for _, address := range in.Packages.Addresses() {
			providers[address] = forecast.Provider{}
		}
	}
	for _, provider := range expected.Providers {
		for _, address := range workspace.Addresses(provider.Name) {
			providers[address] = provider
		}
	}
	for address, provider := range providers {
		candidates, found := []string{provider.Version}, 0
		if provider.Version == "" {
			candidates = forecast.ParseConstraints(provider.Constraints).Select(in.Packages.Versions(address))
		}
		for _, version := range candidates {
			if found == spareVersions && !guesses {
				break
			}
			if seed, ok := in.seedFor(ctx, store.Release{Address: address, Version: version, Platform: store.Platform}); ok {
				seeds, found = append(seeds, seed), found+1
			}
		}
	}
	// To ask about every guess would cost a request for each stored provider.
	isForeseen := func(s Seed) bool { return !guesses || !s.Unlocked() || providers[s.Address].Version != "" }
	return in.confirm(ctx, seeds, isForeseen)
}

// CanConfirm reports whether a stored package of the provider could serve with
// no hash in the lock file.
func (in Init) CanConfirm(address string) bool {
	return in.Registry != nil && in.Registry.CanAsk(address)
}

// seedFor prefers the package that the lock file names, and then the one that
// was installed last.
func (in Init) seedFor(ctx context.Context, release store.Release) (best Seed, ok bool) {
	locked := in.Workspace.Lock.HashesOf(release.Address, release.Version)
	if len(locked) == 0 && !in.CanConfirm(release.Address) {
		return Seed{}, false
	}
	var latest time.Time
	for _, pkg := range in.Packages.Of(release) {
		installs, installed := in.installsLike(pkg, locked)
		if slices.Contains(locked, pkg.Digest.H1()) {
			if in.Workspace.Has(release) {
				installs = nil // a plain init installs nothing, and so adds nothing
			} else if len(installs) == 0 && len(zipHashes(locked)) == 0 && in.Enabled && in.CanConfirm(release.Address) {
				return Seed{}, false // only a download adds the registry's hashes
			}
			return Seed{Package: pkg, locked: locked, installs: installs}, in.Packages.Sound(ctx, pkg)
		}
		if len(installs) > 0 && installed.After(latest) {
			best, latest = Seed{Package: pkg, locked: locked, installs: installs}, installed
		}
	}
	return best, !latest.IsZero() && in.Packages.Sound(ctx, best.Package)
}

// installsLike returns the recorded installs that show what downloading pkg
// would add to the locked hashes.
func (in Init) installsLike(pkg store.Package, locked []string) ([]store.Install, time.Time) {
	if !in.Enabled {
		return nil, time.Time{}
	}
	// A zip that matched some of the hashes matches all of them together.
	for _, start := range slices.CompactFunc([][]string{locked, zipHashes(locked), nil}, slices.Equal) {
		installs, installed := in.Packages.Installs(pkg, in.Settings, start)
		installs = slices.DeleteFunc(installs, func(install store.Install) bool {
			admitted := len(start) > 0 || len(locked) == 0 || admits(locked, install.Added, pkg.Digest.H1())
			addsNothing := len(workspace.Without(install.Added, locked)) == 0
			return !admitted || addsNothing || !in.mayReplay(install)
		})
		if len(installs) > 0 {
			return installs, installed
		}
	}
	return nil, time.Time{}
}

// mayReplay reports whether the record is recent, fit to be written into a lock file, and not another tool's.
func (in Init) mayReplay(install store.Install) bool {
	toolIsUnknown := in.Tool.Name == "" && in.Tool.Build == 0
	if in.Tool.rulesOut(install) || in.Cautious && toolIsUnknown {
		return false
	}
	return in.Now.Sub(install.At) <= lifetime && workspace.AreHashes(install.Added)
}

// admits reports whether a lock file's hashes would let a package be installed
// for which a real install recorded those others: they have its h1, or every
// zh, one of which is its zip's.
func admits(hashes, recorded []string, h1 string) bool {
	zips := zipHashes(recorded)
	return slices.Contains(hashes, h1) || len(zips) > 0 && len(workspace.Without(zips, hashes)) == 0
}

func zipHashes(hashes []string) []string {
	return slices.DeleteFunc(slices.Clone(hashes), func(hash string) bool { return !strings.HasPrefix(hash, "zh:") })
}

// Record keeps the hashes that downloading pkg has added to the lock file, which
// now is after. Call it in [store.Packages.WithoutPrune].
func (in Init) Record(ctx context.Context, pkg store.Package, after workspace.LockFile) error {
	before := in.Workspace.Lock.HashesOf(pkg.Address, pkg.Version)
	added := workspace.Without(after.HashesOf(pkg.Address, pkg.Version), before)
	if !in.Workspace.LockKnown || len(added) == 0 {
		return nil
	}
	install := store.Install{Tool: after.Tool(), Program: in.Tool.Program, Build: in.Tool.Build, Added: added, At: in.Now}
	return in.Packages.RecordInstall(ctx, pkg, in.Settings, before, install)
}

// confirm asks the registry about the seeds that replay hashes, as far as due
// picks them, and leaves out those that it does not bear out. A release can be
// published again with other bytes, and colleagues would then reject the lock file.
func (in Init) confirm(ctx context.Context, seeds []Seed, due func(Seed) bool) (kept []Seed) {
	var asked []Seed
	var releases []store.Release
	for _, seed := range seeds {
		if seed.Replays() && !seed.confirmed && in.Registry != nil && due(seed) {
			asked, releases = append(asked, seed), append(releases, seed.Release)
		} else {
			kept = append(kept, seed)
		}
	}
	if len(asked) == 0 {
		return kept
	}
	current, errs := in.Registry.Checksums(ctx, releases)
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
		return !s.Unlocked() && !errors.Is(err, ErrWithdrawn)
	}
	return !slices.ContainsFunc(s.installs, func(install store.Install) bool {
		remembered := workspace.Union(zipHashes(install.Added))
		return !slices.Equal(workspace.Without(remembered, s.locked), workspace.Without(current, s.locked))
	})
}
