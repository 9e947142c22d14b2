package cachedir

import (
	"context"
	"errors"
	"os/exec"
	"sync"

	"github.com/procsafe/procsafe/cachedir/internal/modules"
	"github.com/procsafe/procsafe/cachedir/internal/workspace"
	"github.com/procsafe/procsafe/internal/moduledir"
)

// outcomeOf counts a tool that someone else has killed as stopped.
func outcomeOf(failed *Error) moduledir.Outcome {
	var exit *exec.ExitError
	switch {
	case failed == nil:
		return moduledir.Succeeded
	case failed.stopped() || errors.As(failed.Err, &exit) && moduledir.IsStop(exit.ExitCode()):
		return moduledir.Stopped
	}
	return moduledir.Failed
}

// serveModules adds to the tool's variables what makes the tool's clones draw on the store. Call
// done when the tool has ended.
func (a *attempt) serveModules(ctx context.Context) (done func()) {
	if !a.cache.opts.Modules || len(a.plan.forecast.RemoteModules) == 0 {
		return func() {}
	}
	server, err := modules.Serve(ctx, a.cache.store.Mirrors(), a.stage.Path("bin"), a.inv.Env)
	if err != nil {
		if !errors.Is(err, errors.ErrUnsupported) {
			a.log.WarnContext(ctx, "modules are cloned without the cache", "error", err)
		}
		return func() {}
	}
	a.seeded.env["PATH"] = server.Path()
	return sync.OnceFunc(func() {
		served, report := server.Close(), &a.history.report
		a.clones = served.Clones
		report.Waited += served.Waited
		report.DownloadedModules = workspace.Union(report.DownloadedModules, served.Downloaded)
		// Of two modules in one repository, the second reuses what the first has downloaded.
		reused := workspace.Union(report.ReusedModules, served.Reused)
		report.ReusedModules = workspace.Without(reused, report.DownloadedModules)
	})
}

// causeDamagedMirror is the failure of an init whose clones had the packs of a damaged mirror.
var causeDamagedMirror = cause{"a cached module is damaged", repairable}

// blameMirrors looks into an attempt that has failed with err or a.failed. A clone takes a mirror's packs
// unread, so damage that has kept their size and time shows only when the tool checks a ref out.
func (a *attempt) blameMirrors(ctx context.Context, err error) {
	if a.failed == nil && err == nil || ctx.Err() != nil {
		return
	}
	for _, clone := range a.clones {
		if !a.cache.store.Mirrors().DropDamaged(ctx, clone) {
			continue
		}
		if a.failed == nil { // git can exit 0 without the files that it could not read
			a.failed = undoneBy(causeDamagedMirror)
		}
		a.failed.cause = causeDamagedMirror
	}
}
