package cachedir

import (
	"context"
	"errors"
	"sync"

	"github.com/procsafe/procsafe/cachedir/internal/modules"
	"github.com/procsafe/procsafe/cachedir/internal/providerlock"
	"github.com/procsafe/procsafe/cachedir/internal/receipt"
	"github.com/procsafe/procsafe/cachedir/internal/stage"
	"github.com/procsafe/procsafe/cachedir/internal/workspace"
	"github.com/procsafe/procsafe/internal/tfcli"
)

// distrustDamage readies the workspace, so that the tool replaces whatever an
// earlier run may have left incomplete.
func (c *Cache) distrustDamage(ctx context.Context, inv tfcli.Invocation) (*receipt.Receipt, error) {
	if aside, err := workspace.SetAsideTornBackend(inv.DataDir); err != nil {
		return nil, err
	} else if aside != "" {
		c.log.WarnContext(ctx, "set aside a damaged record of the backend", "path", aside)
	}
	installed, dropped, err := receipt.Prepare(ctx, inv.DataDir, !installsModules(inv))
	if len(dropped) > 0 {
		c.log.InfoContext(ctx, "installing modules again, since no init is known to have left them whole", "modules", dropped)
	}
	return installed, err
}

func installsModules(inv tfcli.Invocation) bool { return inv.Bool("get", true) }

// verify is Init's postcondition: what the tool has installed is whole, and on the disk.
func verify(ctx context.Context, p plan, installed *receipt.Receipt) error {
	if installsModules(p.inv) {
		if err := installed.Sign(ctx, receipt.Git(modules.LocalGit(p.inv.Env))); err != nil {
			return err
		}
	}
	return p.Workspace.Flush(ctx)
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
