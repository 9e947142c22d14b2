package cachedir

import (
	"errors"
	"strings"

	"github.com/procsafe/procsafe/cachedir/internal/replay"
	"github.com/procsafe/procsafe/cachedir/internal/stage"
	"github.com/procsafe/procsafe/cachedir/internal/tfconfig"
	"github.com/procsafe/procsafe/cachedir/internal/tree"
)

// errNotStored ends an offline attempt before its tool has started.
var errNotStored = errors.New("the store cannot stand in for the registry")

// isRegistryOutage reports whether the store might serve an init that failed so.
// A refusal of credentials and a checksum mismatch are never transient.
func (e *Error) isRegistryOutage() bool {
	return e.cause == causeStalled || e.cause.verdict == transient && matches(providerTransfer, e.text) && !matches(moduleTransfer, e.text)
}

// forOffline returns the plan with only the seeds that no registry could improve
// on: those whose version the lock file or an exact constraint decides.
func (p plan) forOffline() (plan, error) {
	if p.upgrades() || len(p.forecast.Providers) == 0 {
		return p, errNotStored
	}
	var pinned []replay.Seed
	for _, provider := range p.forecast.Providers {
		found := len(pinned)
		for _, seed := range p.seeds {
			if tfconfig.Name(seed.Address) == provider.Name && seed.Version == provider.Version {
				pinned = append(pinned, seed)
			}
		}
		if len(pinned) == found && (p.forecast.Requires(provider.Name) || p.forecast.Incomplete) {
			return p, errNotStored
		}
	}
	p.seeds = pinned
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
