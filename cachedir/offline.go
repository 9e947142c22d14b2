package cachedir

import (
	"errors"
	"slices"
	"strings"

	"github.com/procsafe/procsafe/cachedir/internal/forecast"
	"github.com/procsafe/procsafe/cachedir/internal/store"
	"github.com/procsafe/procsafe/internal/tf"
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

// servesOffline reports whether the store has every provider. With no registry to
// ask, the seeds are only those that the lock file pins.
func (p plan) servesOffline() bool {
	isMissing := func(provider forecast.Provider) bool {
		return !p.hasSeed(provider) && (p.forecast.Requires(provider.Name) || p.forecast.Incomplete)
	}
	return !p.upgrades() && len(p.seeds) > 0 && !slices.ContainsFunc(p.forecast.Providers, isMissing)
}

// offerOffline makes the seeds the tool's only source of providers. The tool
// still checks each against the lock file.
func (a *attempt) offerOffline() error {
	dir := a.stage.Path("offline")
	for _, seed := range a.seeded.seeds {
		if err := store.Link(a.packages.Files(seed.Package), seed.In(dir)); err != nil {
			return err
		}
	}
	const variable = "TF_CLI_ARGS_init"
	a.seeded.env[variable] = a.inv.Getenv(variable) + " " + tf.JoinWords([]string{"-plugin-dir=" + dir})
	return nil
}
