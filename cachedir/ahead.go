package cachedir

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/procsafe/procsafe/cachedir/internal/store"
	"github.com/procsafe/procsafe/cachedir/internal/workspace"
)

// Hashing providers is most of a warm init. Terraform hashes one that it takes from its plugin cache four
// times, and one that is installed twice, so it gets them ahead of its start. OpenTofu hashes an installed
// one twice too, but a cached one only once in the versions that lock their plugin cache. Those locks
// show in the stage, whatever the program is called, so no version has to be asked for.

// locksItsCache goes by names until an init has shown it. A wrong guess costs only time.
func (a *attempt) locksItsCache(lock workspace.LockFile) bool {
	if locks, known := a.cache.store.LocksItsCache(a.buildKey(lock)); known {
		return locks
	}
	return strings.HasPrefix(a.plan.Tool.Program, "tofu") || lock.Tool() == "tofu"
}

// buildKey has the lock file's header for where the program is not known.
func (a *attempt) buildKey(lock workspace.LockFile) string {
	return fmt.Sprintf("%q %d %q", a.plan.Tool.Program, a.plan.Tool.Build, lock.Tool())
}

// learnOfTool needs the workspace's links as the tool has left them.
func (a *attempt) learnOfTool(ctx context.Context) {
	locks := a.stage.WasLocked()
	usedStage := slices.ContainsFunc(slices.Collect(maps.Values(a.plan.Workspace.Links())), store.IsInWork)
	if a.failed != nil || !locks && !usedStage || locks == a.locksItsCache(a.lock) {
		return
	}
	if err := a.cache.store.RememberLocksItsCache(a.buildKey(a.lock), locks); err != nil {
		a.log.DebugContext(ctx, "could not remember how a tool uses its plugin cache", "error", err)
	}
}
