package statelock

// A state can move while something of it is unsaved. The block then follows it.

import (
	"context"
	"os"

	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/statelock/internal/backend"
	"github.com/procsafe/procsafe/statelock/internal/journal"
)

// watchMigration is called before an init. Its result, called after the init has succeeded, notes where that has
// copied the states to.
func (c *call) watchMigration(ctx context.Context, a *attempt) (after func()) {
	if a.inv.Subcommand != "init" || a.inv.Bool("reconfigure", false) { // which copies nothing
		return func() {}
	}
	from, _ := backend.Recorded(a.inv) // one that cannot be read is the same as none
	return func() {
		to, err := backend.Recorded(a.inv)
		if err != nil || from.Same(to) {
			return
		}
		for id, origin := range c.allOrigins() {
			from.Workspace, to.Workspace = origin.Target.Workspace, origin.Target.Workspace
			if backend.SurelySame(from.Target(), origin.Target) || origin.HasMovedTo(from.Target()) {
				c.opts.Logger.WarnContext(ctx, "the state has moved without what a run could not save", "id", id)
				c.noteMove(ctx, id, to.Target())
			}
		}
	}
}

// allOrigins returns those of all unsaved states and killed applies, by ID. The checks report what cannot be read.
func (c *call) allOrigins() map[string]*journal.Origin {
	origins := map[string]*journal.Origin{}
	pending, _ := c.allUnsaved()
	for _, unsaved := range pending {
		if unsaved.Origin != nil {
			origins[unsaved.ID] = unsaved.Origin
		}
	}
	killed, _ := c.journal.KilledApplies()
	for _, apply := range killed {
		origins[apply.ID] = &apply.Origin
	}
	return origins
}

// followRename notices a checkout with a local state that was renamed, with its errored.tfstate.
func (c *call) followRename(ctx context.Context, at site, unsaved journal.Unsaved) {
	origin := unsaved.Origin
	if origin == nil || origin.Target.Type != "local" || at.target.Type != "local" || origin.Target.Workspace != at.target.Workspace {
		return
	}
	if _, err := os.Stat(origin.Target.Dir); disk.IsAbsent(err) && unsaved.LiesIn(at.inv.Dir) && !origin.HasMovedTo(at.target) {
		origin.MovedTo = &at.target
		c.noteMove(ctx, unsaved.ID, at.target)
	}
}

func (c *call) noteMove(ctx context.Context, id string, to backend.Target) {
	if err := c.journal.NoteMove(id, to); err != nil {
		c.opts.Logger.WarnContext(ctx, "could not journal that a state has moved", "id", id, "error", err)
	}
}
