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
func (p plan) locksItsCache(cache *store.Store, lock workspace.LockFile) bool {
	if locks, known := cache.LocksItsCache(p.buildKey(lock)).Read(); known {
		return locks
	}
	return strings.HasPrefix(p.Tool.Program, "tofu") || lock.Tool() == "tofu"
}

// buildKey has the lock file's header for where the program is not known.
func (p plan) buildKey(lock workspace.LockFile) string {
	return fmt.Sprintf("%q %d %q", p.Tool.Program, p.Tool.Build, lock.Tool())
}

// learnOfTool corrects that guess.
func (a *attempt) learnOfTool(ctx context.Context) {
	locks := slices.ContainsFunc(slices.Collect(maps.Keys(a.links)), a.stage.WasLocked)
	usedStage := slices.ContainsFunc(slices.Collect(maps.Values(a.links)), store.IsInWork)
	if a.failed != nil || !locks && !usedStage || locks == a.plan.locksItsCache(a.cache.store, a.lock) {
		return
	}
	if err := a.cache.store.LocksItsCache(a.plan.buildKey(a.lock)).Write(locks); err != nil {
		a.log.DebugContext(ctx, "could not remember how a tool uses its plugin cache", "error", err)
	}
}
