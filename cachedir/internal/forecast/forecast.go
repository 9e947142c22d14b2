// Package forecast says which providers an init will ask for, from the
// configuration, the lock file and earlier inits. A wrong forecast costs a
// download or a wait, and never changes what is installed.
//
// An init claims the downloads that it foresees (claims.go), so that the others which
// need the same wait for it rather than download too.
package forecast

import (
	"fmt"
	"maps"
	"slices"

	"github.com/procsafe/procsafe/cachedir/internal/store"
	"github.com/procsafe/procsafe/cachedir/internal/workspace"
)

// A Forecast is what one init is expected to install.
type Forecast struct {
	// Providers are those of the configuration and of the lock file, by name.
	Providers []Provider

	// RemoteModules are the sources of the modules that only the tool can read.
	RemoteModules []string

	// Incomplete means that those modules may require more providers.
	Incomplete bool

	hint  store.Hint[store.Needs] // the same for configurations that require the same
	needs store.Needs
	lock  workspace.LockFile
}

// A Provider is one that the tool may install.
type Provider struct {
	Name        string // as [workspace.Name] gives it
	Constraints string
	Locked      string // the version in the lock file, if any
	Version     string // the one that the tool will choose, if that is known
}

// Make prefers what an earlier init of the same configuration turned out to need.
func Make(cache *store.Store, config workspace.Config, lock workspace.LockFile, upgrade bool) Forecast {
	f := Forecast{
		RemoteModules: config.Unread,
		Incomplete:    len(config.Unread) > 0,
		hint:          cache.Needs(fmt.Sprintf("%q %q", config.Providers, config.Unread)),
		needs:         config.Providers,
		lock:          lock,
	}
	if needs, found := f.hint.Read(); found {
		maps.DeleteFunc(needs, func(name, _ string) bool { return !workspace.IsName(name) })
		f.needs, f.Incomplete = needs, false
	}
	locked := map[string]string{}
	for _, address := range slices.Sorted(maps.Keys(lock.Entries)) {
		locked[workspace.Name(address)] = lock.Entries[address].Version
	}
	for _, name := range workspace.Union(slices.Collect(maps.Keys(f.needs)), slices.Collect(maps.Keys(locked))) {
		provider := Provider{Name: name, Constraints: f.needs[name], Locked: locked[name], Version: locked[name]}
		if provider.Locked == "" || upgrade {
			provider.Version = ParseConstraints(provider.Constraints).Exact()
		}
		f.Providers = append(f.Providers, provider)
	}
	return f
}

// Requires reports whether the configuration, and not only the lock file, names
// the provider with that address or name.
func (f Forecast) Requires(address string) bool {
	_, required := f.needs[workspace.Name(address)]
	return required
}

// Correct remembers what an init that wrote the lock file after has needed, if
// the forecast did not say so.
func (f Forecast) Correct(after workspace.LockFile) error {
	actual, wrong := store.Needs{}, f.Incomplete
	for address, entry := range after.Entries {
		name := workspace.Name(address)
		actual[name] = entry.Constraints
		constraints, foreseen := f.needs[name]
		allowed := ParseConstraints(constraints).Select([]string{entry.Version}) != nil
		// Only an entry that was just chosen is sure to state the current constraints.
		justChosen := f.lock.Entries[address].Version != entry.Version
		drifted := len(f.RemoteModules) > 0 && justChosen && constraints != entry.Constraints
		wrong = wrong || !foreseen || !allowed || drifted
	}
	if !wrong && len(actual) == len(f.needs) {
		return nil
	}
	return f.hint.Write(actual)
}
