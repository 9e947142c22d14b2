package checkout

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/procsafe/procsafe/internal/atomicfile"
	"github.com/procsafe/procsafe/internal/bounded"
	"github.com/procsafe/procsafe/internal/formatversion"
)

const (
	upkeepName = "procsafe.upkeep"

	// maintenanceRest follows maintenance that ran. One that is too slow, or cannot
	// reach its goal, would else run at every Sync. Git itself waits as long.
	maintenanceRest = 24 * time.Hour

	// shallowSlack is how far a shallow repository may grow past twice its
	// collected size, so that a small one is not repacked at every Sync.
	shallowSlack = 16 << 20
)

// upkeep remembers work that need not be done again. Losing it only costs time.
type upkeep struct {
	Version int       `json:"version"`
	Flushed time.Time `json:"flushed,omitzero"` // older files are on disk

	// Index is when the index had last changed, as that flush found it.
	Index time.Time `json:"index,omitzero"`

	Maintained    time.Time `json:"maintained,omitzero"`     // maintenance last ran, or failed
	CollectedSize int64     `json:"collectedSize,omitempty"` // of the objects, after old history was dropped
}

func loadUpkeep(t Tree) (upkeep, error) {
	path := filepath.Join(t.Git, upkeepName)
	content, err := bounded.ReadFile(path, recordLimit)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return upkeep{}, err
	}
	var u upkeep
	if json.Unmarshal(content, &u) != nil {
		u = upkeep{Version: u.Version}
	}
	return u, formatversion.Check(path, u.Version, recordVersion)
}

func (u upkeep) save(t Tree) {
	u.Version = recordVersion
	content, _ := json.Marshal(u) // only numbers, and times of this era
	_ = atomicfile.WriteNoSync(filepath.Join(t.Git, upkeepName), append(content, '\n'), 0o666)
}

// maintenanceSettings make what replaces flushed files as safe as they were.
var maintenanceSettings = []string{"core.fsync=committed,reference,pack-metadata"}

// Maintain runs git's automatic maintenance, in the foreground and so under the
// lease. In a shallow repository it drops the history that Syncs have left behind.
func Maintain(ctx context.Context, t Tree, shallow bool) error {
	state, err := loadUpkeep(t)
	if err != nil {
		return err
	}
	objects := filepath.Join(t.Common, "objects")
	if shallow {
		if size := sizeOf(objects); size > 2*state.CollectedSize+shallowSlack {
			err := dropOldHistory(ctx, t)
			if !CauseOf(err).Transient() { // else other commands were at work
				state.CollectedSize = sizeOf(objects)
				state.save(t)
			}
			return err
		}
	}
	if rested := time.Since(state.Maintained); rested >= 0 && rested < maintenanceRest {
		return nil
	}
	// Not through run, whose settings turn it off.
	if auto, err := t.Guard.Git(ctx, Call{Args: t.locate("config", "--type=bool", "--default=true", "maintenance.auto")}); auto != "true\n" {
		return err
	}
	packs := func() time.Time {
		if info, err := os.Stat(filepath.Join(objects, "pack")); err == nil {
			return info.ModTime()
		}
		return time.Time{}
	}
	before, began := packs(), time.Now()
	_, err = t.run(ctx, Call{Args: []string{"maintenance", "run", "--auto", "--quiet"}, Config: maintenanceSettings})
	if err != nil || !packs().Equal(before) {
		state.Maintained = began.UTC()
		state.save(t)
	}
	return err
}

// dropOldHistory needs the exclusive lease: it prunes objects of any age, which
// another git could be about to use. The log of the stash stays whole.
func dropOldHistory(ctx context.Context, t Tree) error {
	_, err := t.run(ctx, Call{
		Args: []string{"gc", "--quiet", "--prune=now"}, Exclusive: true,
		Config: append([]string{"gc.reflogExpireUnreachable=now", "gc.worktreePruneExpire=never"}, maintenanceSettings...),
	})
	return err
}

func sizeOf(dir string) (size int64) {
	_ = filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error { // files come and go
		if err == nil && !info.IsDir() && !strings.HasPrefix(filepath.Base(path), "tmp_") {
			size += info.Size()
		}
		return nil
	})
	return size
}
