package statelock

// A state can move while something of it is unsaved. The block then follows it.

import (
	"context"
	"os"
	"slices"

	"github.com/procsafe/procsafe/statelock/internal/applylog"
	"github.com/procsafe/procsafe/statelock/internal/backend"
	"github.com/procsafe/procsafe/statelock/internal/journal"
	"github.com/procsafe/procsafe/statelock/internal/statefile"
)

// watchMigration is called before a command. Its result, called afterwards, notes where that has copied the
// states to. An init that fails may have done so first.
func (c *call) watchMigration(ctx context.Context, a *attempt) (after func()) {
	if backend.PushedFile(a.inv) != "" {
		return func() { c.followPush(ctx, a) }
	}
	if a.inv.Subcommand != "init" || a.inv.Bool("reconfigure", false) { // which copies nothing
		return func() {}
	}
	from, _ := backend.Recorded(a.inv) // one that cannot be read is the same as none
	selected := from.Workspace
	return func() {
		to, err := backend.Recorded(a.inv)
		if err != nil || from.Same(to) {
			return
		}
		pending, _ := c.allUnsaved() // the checks report what cannot be read
		for _, unsaved := range pending {
			c.followRename(ctx, from.Target(), unsaved)
		}
		for id, origin := range c.allOrigins() {
			from.Workspace, to.Workspace = origin.Target.Workspace, origin.Target.Workspace
			if !backend.SurelySame(from.Target(), origin.Target) && !origin.HasMovedTo(from.Target()) {
				continue
			}
			c.opts.Logger.WarnContext(ctx, "the backend has changed, and the old one lacks what a run could not save", "id", id)
			there := site{inv: a.inv, tool: a.tool, attr: a.attr, backend: to}
			there, theirs, err := c.pullCopy(ctx, there, origin.Target.Workspace == selected)
			if err != nil || c.mayBeCopy(theirs.State, id, origin, a.end.askedToCopy) {
				c.noteMove(ctx, id, origin, there.backend.Target())
			}
		}
	}
}

// pullCopy reads the workspace of the same name. A backend that has none gets the one that was selected.
func (c *call) pullCopy(ctx context.Context, there site, wasSelected bool) (site, snapshot, error) {
	theirs, err := c.pull(ctx, there)
	single := there
	single.backend, _ = backend.Recorded(there.inv) // then the pull fails
	if err != nil && wasSelected && single.backend.Workspace != there.backend.Workspace {
		if only, err := c.pull(ctx, single); err == nil {
			return single, only, nil
		}
	}
	return there, theirs, err
}

// followPush notices a migration by hand: a pull, an init for another backend, and a push.
func (c *call) followPush(ctx context.Context, a *attempt) {
	for id, origin := range c.allOrigins() {
		if origin.Target.Dir != a.target.Dir || backend.SurelySame(origin.Target, a.target) || origin.HasMovedTo(a.target) {
			continue
		}
		if theirs, err := c.pull(ctx, a.site); err == nil && c.sharesAnObject(theirs.State, id, origin) {
			c.noteMove(ctx, id, origin, a.target)
		}
	}
}

// mayBeCopy is false for a state of the new backend's own, as when the person declined the copy.
func (c *call) mayBeCopy(theirs statefile.State, id string, origin *journal.Origin, askedToCopy bool) bool {
	if len(theirs.Marks()) == 0 {
		return !askedToCopy // the tools ask only about a state that has something, and a yes would have brought that
	}
	return origin.Base == nil || theirs.Lineage == origin.Base.Lineage || c.sharesAnObject(theirs, id, origin)
}

// sharesAnObject is all that shows a copy with a new lineage: an object that the run began with, or one that it made.
func (c *call) sharesAnObject(theirs statefile.State, id string, origin *journal.Origin) bool {
	marks, ours := theirs.Marks(), slices.Clip(origin.Sample)
	if apply, err := findApply(c.journal, id); err == nil {
		events, _ := apply.Events() // the next check reports it
		ours = append(ours, applylog.Marks(events)...)
	}
	pending, _ := c.allUnsaved()
	if at := slices.IndexFunc(pending, func(u journal.Unsaved) bool { return u.ID == id }); at >= 0 {
		kept, _ := os.ReadFile(pending[at].Path) // one that cannot be read has no marks
		state, _ := statefile.Parse(kept)
		ours = append(ours, state.Marks()...)
	}
	return slices.ContainsFunc(ours, func(mark string) bool { _, found := slices.BinarySearch(marks, mark); return found })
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
func (c *call) followRename(ctx context.Context, here backend.Target, unsaved journal.Unsaved) {
	origin := unsaved.Origin
	if origin == nil || origin.Target.Type != "local" || here.Type != "local" || origin.Target.Workspace != here.Workspace {
		return
	}
	if !origin.HasMovedTo(here) && unsaved.LiesIn(here.Dir) && !unsaved.LiesIn(origin.Target.Dir) {
		c.noteMove(ctx, unsaved.ID, origin, here)
	}
}

func (c *call) noteMove(ctx context.Context, id string, origin *journal.Origin, to backend.Target) {
	if err := c.journal.NoteMove(id, origin, to); err != nil {
		c.opts.Logger.WarnContext(ctx, "could not journal that a state has moved", "id", id, "error", err)
	}
}
