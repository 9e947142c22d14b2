package cachedir

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/procsafe/procsafe/cachedir/internal/store"
	"github.com/procsafe/procsafe/cachedir/internal/tfconfig"
	"github.com/procsafe/procsafe/internal/cmdutil"
	"github.com/procsafe/procsafe/internal/providerlock"
	"github.com/procsafe/procsafe/internal/tfcli"
)

// Terraform installs providers one after another, and both tools unzip each
// twice to check it against an h1. When other inits are waiting for that, the
// tool is first run once per provider, side by side, on a root that needs
// nothing else. An init that nobody waits for runs nothing but its own command.

const (
	// crowdPatience is how long an init that must download looks out for others.
	crowdPatience = 100 * time.Millisecond
	maxPrefetches = 4
	// minToolSize is below every release of the tools, and above a shim.
	minToolSize = 32 << 20
)

// prefetch runs at most once for a job. Whatever it fails to get, the init
// itself fetches, and explains.
func (a *attempt) prefetch(ctx context.Context) {
	parent, isCommand := a.tool.(*command)
	addresses := a.prefetchable()
	if a.prefetched || !isCommand || len(addresses) < 2 || !parent.isBare(a.inv.StartDir) || !a.isAwaited(ctx) {
		return
	}
	a.prefetched = true
	defer a.readWorkspace()
	if parent.opts.Timeout > 0 {
		// One timeout covers these runs and the init itself.
		deadline := time.Now().Add(parent.opts.Timeout)
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, deadline)
		defer cancel()
		defer func() { parent.opts.Timeout = max(time.Until(deadline), time.Nanosecond) }()
	}
	a.log.DebugContext(ctx, "fetching providers side by side", "providers", addresses)
	// Nothing watches for a stall here, so only what is being fetched stays claimed.
	a.claims.yield(func(w want) bool { return !w.isOneOf(addresses...) }, true)
	var (
		mu      sync.Mutex
		running sync.WaitGroup
	)
	slots := make(chan struct{}, maxPrefetches)
	for i, address := range addresses {
		running.Go(func() {
			slots <- struct{}{}
			defer func() { <-slots }()
			downloaded, err := a.fetchAlone(ctx, parent, filepath.Join(a.work, fmt.Sprint("root", i)), address)
			mu.Lock()
			defer mu.Unlock()
			if err != nil && ctx.Err() == nil {
				a.log.InfoContext(ctx, "could not fetch a provider ahead of the init", "provider", address, "error", err)
			}
			a.report.Downloaded = append(a.report.Downloaded, downloaded...)
			a.claims.yield(func(w want) bool { return w.isOneOf(address) }, true)
		})
	}
	running.Wait()
}

// prefetchable lists the claimed providers whose release the lock file fixes.
func (a *attempt) prefetchable() (addresses []string) {
	for address := range a.ws.before.Entries {
		_, needed := a.forecast.needs[tfconfig.Name(address)]
		claimed := slices.ContainsFunc(a.claims.wants, func(w want) bool { return w.isOneOf(address) })
		if claimed && (needed || a.forecast.open) && !a.upgrading() {
			addresses = append(addresses, address)
		}
	}
	return addresses
}

func (w want) isOneOf(addresses ...string) bool {
	return slices.ContainsFunc(addresses, func(address string) bool { return tfconfig.Name(address) == w.name })
}

func (a *attempt) isAwaited(ctx context.Context) bool {
	awaited := func(c claim) bool { return a.store.MarkedSince(c.awaitedMark(), a.arrived) }
	for deadline := time.Now().Add(crowdPatience); ctx.Err() == nil && time.Now().Before(deadline); time.Sleep(2 * time.Millisecond) {
		if slices.ContainsFunc(a.claims.needed(), awaited) {
			return true
		}
	}
	return false
}

func (c claim) awaitedMark() store.Key { return "awaited-" + c.key }

// fetchAlone inits a root in dir that needs only that provider. Its lock file
// has the zh hashes alone, which are checked without unzipping. The init itself
// then verifies the package against the whole entry.
func (a *attempt) fetchAlone(ctx context.Context, parent *command, dir, address string) ([]string, error) {
	entry := a.ws.before.Entries[address]
	files := map[string]string{
		"main.tf": fmt.Sprintf("terraform {\n  required_providers {\n    only = { source = %q, version = %q }\n  }\n}\n", address, entry.Version),
	}
	if hashes := zipHashes(entry.Hashes); len(hashes) > 0 {
		files[providerlock.Name] = fmt.Sprintf("provider %q {\n  version = %q\n  hashes = [\"%s\"]\n}\n", address, entry.Version, strings.Join(hashes, `", "`))
	}
	if err := os.Mkdir(dir, 0o777); err != nil {
		return nil, err
	}
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o666); err != nil {
			return nil, err
		}
	}
	helper := &job{Cache: a.Cache, isHelper: true, newTool: func() tool { return parent.initOf(dir) }}
	err := helper.attempt(ctx)
	return helper.report.Downloaded, err
}

// isBare reports whether the command is plainly the tool, with no arguments
// before "init" that another run might need. A wrapper may do anything for an
// init, and a version manager would choose, or download, another release.
func (c *command) isBare(startDir string) bool {
	path := realPath(tfcli.Resolve(startDir, c.cmd.Path))
	if info, err := os.Stat(path); err != nil || info.Size() < minToolSize || guessTool(filepath.Base(path)) == "" {
		return false
	}
	leading := c.cmd.Args[1:][:slices.Index(c.cmd.Args[1:], "init")]
	return !slices.ContainsFunc(leading, func(arg string) bool { return !strings.HasPrefix(arg, "-chdir=") })
}

// initOf returns the same tool, started in the same way, for a plain init of dir.
func (c *command) initOf(dir string) *command {
	return &command{opts: c.opts, cmd: &exec.Cmd{
		Path:        c.cmd.Path,
		Args:        []string{c.cmd.Args[0], "-chdir=" + dir, "init", "-input=false", "-backend=false"},
		Dir:         c.cmd.Dir,
		Env:         cmdutil.Unsetenv(c.cmd.Environ(), "TF_CLI_ARGS", "TF_CLI_ARGS_init", "TF_DATA_DIR", "TF_WORKSPACE"),
		SysProcAttr: c.cmd.SysProcAttr,
		Err:         c.cmd.Err,
	}}
}
