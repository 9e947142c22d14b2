package cachedir

import (
	"errors"
	"strings"

	"github.com/procsafe/procsafe/cachedir/internal/stage"
	"github.com/procsafe/procsafe/cachedir/internal/tree"
)

// errNotStored ends an offline attempt before its tool has started.
var errNotStored = errors.New("the store cannot stand in for the registry")

func (c *Cache) mayGoOffline(failure *Error) bool {
	return !c.opts.NoOffline && !failure.final && failure.isRegistryOutage()
}

// isRegistryOutage reports whether every error of the init shows that a registry
// could not be reached, or was out of order. Any other answer of a registry stands.
func (e *Error) isRegistryOutage() bool {
	if e.cause == causeStalled {
		return e.phase == fetchingProviders
	}
	for diagnostic := range strings.Lines(e.text) {
		if !matches(providerTransfer, diagnostic) || matches(moduleTransfer, diagnostic) || !isOutage(diagnostic) {
			return false
		}
	}
	return e.cause.verdict == transient && e.text != ""
}

// forOffline refuses unless the store has every provider. With no registry to
// ask, the seeds are only those that the lock file pins.
func (p plan) forOffline() (plan, error) {
	if p.upgrades() || len(p.seeds) == 0 {
		return p, errNotStored
	}
	for _, provider := range p.forecast.Providers {
		if !p.hasSeed(provider) && (p.forecast.Requires(provider.Name) || p.forecast.Incomplete) {
			return p, errNotStored
		}
	}
	return p, nil
}

// offerOffline makes the seeds the tool's only source of providers. The tool
// still checks each against the lock file.
func (c *Cache) offerOffline(p plan, s seeded, staged *stage.Stage) error {
	dir := staged.Path("offline")
	for _, seed := range s.seeds {
		if err := tree.Link(c.store.Files(seed.Package), seed.In(dir)); err != nil {
			return err
		}
	}
	const variable = "TF_CLI_ARGS_init"
	s.env[variable] = p.inv.Getenv(variable) + " '-plugin-dir=" + strings.ReplaceAll(dir, "'", `'\''`) + "'"
	return nil
}
