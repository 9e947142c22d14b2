// Package forecast says which providers an init will ask for, from the
// configuration, the lock file and earlier inits. A wrong forecast costs a
// download or a wait, and never changes what is installed.
package forecast

import (
	"fmt"
	"maps"
	"slices"

	"github.com/procsafe/procsafe/cachedir/internal/providerlock"
	"github.com/procsafe/procsafe/cachedir/internal/store"
	"github.com/procsafe/procsafe/cachedir/internal/tfconfig"
	"github.com/procsafe/procsafe/cachedir/internal/versions"
)

// A Forecast is what one init is expected to install.
type Forecast struct {
	// Providers are those of the configuration and of the lock file, by name.
	Providers []Provider

	// RemoteModules are the sources of the modules that only the tool can read.
	RemoteModules []string

	// Incomplete means that those modules may require more providers.
	Incomplete bool

	key   string // the same for configurations that require the same
	needs store.Needs
	lock  providerlock.File
}

// A Provider is one that the tool may install.
type Provider struct {
	Name        string // as [tfconfig.Name] gives it
	Constraints string
	Locked      string // the version in the lock file, if any
	Version     string // the one that the tool will choose, if that is known
}

// Make prefers what an earlier init of the same configuration turned out to need.
func Make(cache *store.Store, config tfconfig.Config, lock providerlock.File, upgrade bool) Forecast {
	f := Forecast{
		RemoteModules: config.Unread,
		Incomplete:    len(config.Unread) > 0,
		key:           fmt.Sprintf("%q %q", config.Providers, config.Unread),
		needs:         config.Providers,
		lock:          lock,
	}
	if needs, found := cache.Needs(f.key); found {
		maps.DeleteFunc(needs, func(name, _ string) bool { return !tfconfig.IsName(name) })
		f.needs, f.Incomplete = needs, false
	}
	locked := map[string]string{}
	for _, address := range slices.Sorted(maps.Keys(lock.Entries)) {
		locked[tfconfig.Name(address)] = lock.Entries[address].Version
	}
	for _, name := range providerlock.Union(slices.Collect(maps.Keys(f.needs)), slices.Collect(maps.Keys(locked))) {
		provider := Provider{Name: name, Constraints: f.needs[name], Locked: locked[name], Version: locked[name]}
		if provider.Locked == "" || upgrade {
			provider.Version = versions.Parse(provider.Constraints).Exact()
		}
		f.Providers = append(f.Providers, provider)
	}
	return f
}

// Requires reports whether the configuration, and not only the lock file, names
// the provider with that address or name.
func (f Forecast) Requires(address string) bool {
	_, required := f.needs[tfconfig.Name(address)]
	return required
}

// Correct remembers what an init that wrote the lock file after has needed, if
// the forecast did not say so.
func (f Forecast) Correct(cache *store.Store, after providerlock.File) error {
	actual, wrong := store.Needs{}, f.Incomplete
	for address, entry := range after.Entries {
		name := tfconfig.Name(address)
		actual[name] = entry.Constraints
		constraints, foreseen := f.needs[name]
		allowed := versions.Parse(constraints).Select([]string{entry.Version}) != nil
		// Only an entry that was just chosen is sure to state the current constraints.
		drifted := len(f.RemoteModules) > 0 && f.lock.Entries[address].Version != entry.Version && constraints != entry.Constraints
		wrong = wrong || !foreseen || !allowed || drifted
	}
	if !wrong && len(actual) == len(f.needs) {
		return nil
	}
	return cache.RememberNeeds(f.key, actual)
}
