package cachedir

import (
	"context"
	"errors"
	"maps"

	"github.com/procsafe/procsafe/cachedir/internal/forecast"
	"github.com/procsafe/procsafe/internal/alive"
	"github.com/procsafe/procsafe/internal/disk"
)

// steps is an init from start to end. No other init of the workspace runs meanwhile. It leaves
// in a.failed how the tool failed, and returns what went wrong in the cache.
//
// The plain tools unpack a provider into their plugin cache in place, under the plans that are
// running it. Here the tool never sees the shared store, only links into it, and the store
// changes only by the rename of a package that is whole. The tool still chooses every version
// and checks every hash. A kill at any point leaves a stage, which the next init deletes, and
// a marker in the workspace, by which it mends the modules.
//
// Terraform gets stored providers placed in the workspace before it starts. OpenTofu hashes them less often
// if it takes them from the stage, so for it they are placed after it has ended: see ahead.go.
func (a *attempt) steps(ctx context.Context) error {
	// Wait for what a killed init has left running, and mend what it was writing. Its git
	// still writes a module's directory, and removes that if the clone fails.
	toolHold, err := a.outlastOrphans(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = toolHold.Revoke() }() // a credential cache that the tool started may stay
	modules, err := a.lockModules(ctx)
	if err != nil {
		return err
	}
	defer modules.Unlock()
	defer modules.Report(ctx, a.log)
	// The tool has to see what an init on another host has installed here.
	if err := disk.RefreshTree(ctx, disk.RealPath(a.inv.DataDir)); err != nil {
		return err
	}

	// Skip, if the caller allows it and nothing has changed. Otherwise note the inputs before the
	// tool reads them, so that a change while it runs is not recorded as done.
	if skipped, err := a.skip(ctx); skipped {
		return err
	}
	if a.inputs != nil {
		a.inputs.Begin(ctx)
	}

	// Stage. The tool gets a plugin cache of its own, so whatever it rewrites
	// there, no other workspace's plan is running it. It is safe from sweeps during the turn.
	if a.stage, err = a.cache.store.NewStage(ctx, a.turn()); err != nil {
		return err
	}
	defer a.stage.Remove()

	// Plan. Find what the store can serve, and claim the downloads of the rest, so
	// that other inits wait for them. A wrong plan costs a download or a wait.
	a.claims = forecast.NewClaims(a.cache.store.Shelf, initPurpose+a.dir)
	defer a.claims.Release()
	if err := a.planAndClaim(ctx); err != nil {
		return err
	}

	// Seed. Link into the stage only the packages that the tool will accept: it
	// would download over any other, through the link.
	if err := a.seed(ctx); err != nil {
		return err
	}
	ws := a.plan.Workspace
	defer ws.Tidy(a.seeded.lockText) // however the attempt ends, also on a panic
	if a.history.offline {
		if err := a.offerOffline(); err != nil {
			return err
		}
	}

	// Run, with the marker in the workspace for as long as the modules may be half written.
	stopServing := a.serveModules(ctx)
	defer stopServing()
	toolCtx, markerEnv, err := modules.Begin(alive.With(ctx, toolHold))
	if err != nil {
		return err
	}
	maps.Copy(a.seeded.env, markerEnv)
	a.runTool(toolCtx)
	stopServing()
	modulesErr := modules.End(ctx, outcomeOf(a.failed))

	// From here on a cancel is ignored, since the workspace has to be left in order. And what
	// cannot be read there is an error, where until now it cost only a download.
	ctx = context.WithoutCancel(ctx)
	a.lock, a.links, err = ws.Reread()

	// Complete the lock file with the hashes that downloads would have added. If a
	// stored package turns out to be damaged, a success is none.
	lockErr := a.completeLock(ctx)
	if err != nil {
		return err
	}
	if a.failed == nil && a.ranElsewhere() {
		return errElsewhere
	}

	// Note whether this tool is quicker with providers placed before or after it.
	a.learnOfTool(ctx)

	// Keep. Move into the store each download whose hash the lock file has and whose bytes the workspace
	// could not choose. Give the workspace hard links, so that it needs neither the stage nor the store.
	kept, err := a.keep(ctx)
	a.history.note(ctx, a.log, kept)
	if err = errors.Join(modulesErr, lockErr, err); a.failed != nil || err != nil {
		return err
	}

	// Verify. Only what is whole and on the disk is a success.
	if err := ws.Flush(ctx, a.lock); err != nil {
		return err
	}

	// Remember which providers the configuration turned out to need, as through its remote modules, so that
	// its next init claims the right downloads. Then record the inputs by which that one can be skipped.
	a.correctForecast(ctx)
	a.claims.Done()
	a.recordInputs(ctx)
	return nil
}
