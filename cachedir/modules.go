package cachedir

import (
	"context"
	"errors"
	"os/exec"
	"sync"

	"github.com/procsafe/procsafe/cachedir/internal/modules"
	"github.com/procsafe/procsafe/cachedir/internal/providerlock"
	"github.com/procsafe/procsafe/cachedir/internal/stage"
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

// serveModules adds to env what makes the tool's clones draw on the store. Call
// done when the tool has ended.
func (c *Cache) serveModules(ctx context.Context, p plan, staged *stage.Stage, env map[string]string, report *Report) (done func()) {
	if !c.opts.Modules || len(p.forecast.RemoteModules) == 0 {
		return func() {}
	}
	server, err := modules.Serve(ctx, c.store.Mirrors(), staged.Path("bin"), p.inv.Env)
	if err != nil {
		if !errors.Is(err, errors.ErrUnsupported) {
			c.log.WarnContext(ctx, "modules are cloned without the cache", "error", err)
		}
		return func() {}
	}
	env["PATH"] = server.Path()
	return sync.OnceFunc(func() {
		served := server.Close()
		report.Waited += served.Waited
		report.DownloadedModules = providerlock.Union(report.DownloadedModules, served.Downloaded)
		report.ReusedModules = providerlock.Without(providerlock.Union(report.ReusedModules, served.Reused), report.DownloadedModules)
	})
}
