package checkout

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/procsafe/procsafe/internal/disk"
)

const (
	upkeepName = "procsafe.upkeep"

	// maintenanceRest follows maintenance that ran. One that is too slow, or cannot
	// reach its goal, would else run at every Sync. Git itself waits as long.
	maintenanceRest = 24 * time.Hour

	// slack is how far a repository may grow past twice its collected size, so
	// that a small one is not repacked at every Sync.
	slack = 16 << 20

	// maxReflog is about a thousand checkouts.
	maxReflog = 256 << 10
)

// upkeep remembers work that need not be done again. Losing it only costs time.
type upkeep struct {
	Version int       `json:"version"`
	Flushed time.Time `json:"flushed,omitzero"` // older files are on disk

	Maintained    time.Time `json:"maintained,omitzero"`     // maintenance last ran, or failed
	CollectedSize int64     `json:"collectedSize,omitempty"` // of the objects, after old history was dropped
}

func loadUpkeep(t Tree) (upkeep, error) {
	state, _, err := disk.ReadRecord[upkeep](filepath.Join(t.Git, upkeepName), recordVersion)
	return state, err
}

func (u upkeep) save(t Tree) {
	u.Version = recordVersion
	saveHint(filepath.Join(t.Git, upkeepName), &u)
}

// maintenanceSettings make what replaces flushed files as safe as they were.
var maintenanceSettings = []string{"core.fsync=committed,reference,pack-metadata"}

// Maintain drops the history that Syncs have left behind, once that has grown enough. Else it runs git's
// automatic maintenance, in the foreground and so under the lease.
func Maintain(ctx context.Context, t Tree, shallow, allTags bool) error {
	state, err := loadUpkeep(t)
	if err != nil {
		return err
	}
	objects := filepath.Join(t.Common, "objects")
	size := disk.Size(objects)
	logs := disk.Size(filepath.Join(t.Git, "logs", "HEAD")) + disk.Size(filepath.Join(t.Git, "reftable"))/8
	switch rested := time.Since(state.Maintained); {
	case t.isInOperation():
		return nil
	case state.CollectedSize == 0:
		state.CollectedSize = size
		if state.save(t); t.Git != t.Common { // work trees that come and go never grow enough
			return forgetGoneWorktrees(ctx, t)
		}
	case size > 2*state.CollectedSize+slack || logs > maxReflog && rested.Abs() > time.Hour:
		err := dropOldHistory(ctx, t, shallow, allTags)
		if !CauseOf(err).Transient() { // else other commands were at work
			state.CollectedSize, state.Maintained = disk.Size(objects), time.Now().UTC()
			state.save(t)
		}
		return err
	}
	if rested := time.Since(state.Maintained); rested >= 0 && rested < maintenanceRest || !t.isMaintenanceDue() {
		return nil
	}
	state.Maintained = time.Now().UTC()
	defer state.save(t)
	_, err = t.run(ctx, Call{Args: []string{"maintenance", "run", "--auto", "--quiet"}, Config: maintenanceSettings})
	return err
}

// isMaintenanceDue counts as git does, which spares most Syncs a git that would find nothing to do.
func (t Tree) isMaintenanceDue() bool {
	exceeds := func(pattern, key string, fallback, share int) bool {
		limit, err := strconv.Atoi(t.config.last(key))
		if err != nil {
			limit = fallback
		}
		files, _ := fs.Glob(os.DirFS(filepath.Join(t.Common, "objects")), pattern) // the pattern is valid
		return limit > 0 && len(files)*share > limit
	}
	// The last value is that of ownSettings.
	auto := t.config["maintenance.auto"]
	isOff := len(auto) > 1 && slices.Contains([]string{"false", "no", "off", "0"}, strings.ToLower(auto[len(auto)-2]))
	return !isOff && (exceeds("pack/*.pack", "gc.autopacklimit", 50, 1) || exceeds("17/*", "gc.auto", 6700, 256))
}
