package cachedir

import (
	"fmt"
	"maps"
	"slices"

	"github.com/procsafe/procsafe/cachedir/internal/store"
	"github.com/procsafe/procsafe/cachedir/internal/tfconfig"
	"github.com/procsafe/procsafe/cachedir/internal/versions"
	"github.com/procsafe/procsafe/internal/providerlock"
)

// A forecast says which providers the tool will ask for. It steers seeding and
// waiting, and nothing depends on its being right.
type forecast struct {
	config tfconfig.Config
	needs  store.Needs
	// open means that there may be more: remote modules have not been seen yet.
	open bool
}

func (f forecast) key() string { return fmt.Sprintf("%q %q", f.config.Providers, f.config.Unread) }

// predict prefers what an earlier init of the same configuration turned out to need.
func (a *attempt) predict() forecast {
	config := tfconfig.Scan(a.inv.Dir)
	f := forecast{config: config, needs: config.Providers, open: len(config.Unread) > 0}
	if needs, found := a.store.Needs(f.key()); found {
		maps.DeleteFunc(needs, func(name, _ string) bool { return !tfconfig.IsName(name) })
		f.needs, f.open = needs, false
	}
	return f
}

// correction returns what to remember after an init that turned the lock file
// before into after, or nil if the forecast will do.
func (f forecast) correction(before, after providerlock.File) store.Needs {
	actual, wrong := store.Needs{}, f.open
	for address, entry := range after.Entries {
		name := tfconfig.Name(address)
		actual[name] = entry.Constraints
		constraints, foreseen := f.needs[name]
		allowed := versions.Parse(constraints).Select([]string{entry.Version}) != nil
		// Only an entry that was just chosen is sure to state the current constraints.
		drifted := len(f.config.Unread) > 0 && before.Entries[address].Version != entry.Version && constraints != entry.Constraints
		wrong = wrong || !foreseen || !allowed || drifted
	}
	if !wrong && len(actual) == len(f.needs) {
		return nil
	}
	return actual
}

// A need is one provider that the tool is expected to install.
type need struct {
	name        string
	constraints string
	locked      string // the version in the lock file, if any
	exact       string // the version that it will install, if that is known
}

func (f forecast) list(lock providerlock.File, upgrade bool) []need {
	locked := map[string]string{}
	for _, address := range slices.Sorted(maps.Keys(lock.Entries)) {
		locked[tfconfig.Name(address)] = lock.Entries[address].Version
	}
	var needs []need
	for _, name := range providerlock.Union(slices.Collect(maps.Keys(f.needs)), slices.Collect(maps.Keys(locked))) {
		n := need{name: name, constraints: f.needs[name], locked: locked[name], exact: locked[name]}
		if n.locked == "" || upgrade {
			n.exact = versions.Parse(n.constraints).Exact()
		}
		needs = append(needs, n)
	}
	return needs
}
