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
// states to. An init that fails may have done so first, and one that is stopped leaves the question to the next.
func (c *call) watchMigration(ctx context.Context, a *attempt) (after func()) {
	if backend.PushedFile(a.inv) != "" {
		return func() { c.followPush(ctx, a) }
	}
	if a.inv.Subcommand != "init" {
		return func() {}
	}
	mayCopy := !a.inv.Bool("reconfigure", false)
	from, _ := backend.Recorded(a.inv) // one that cannot be read is the same as none
	meansToCopy := a.inv.Bool("migrate-state", false) || a.inv.Bool("force-copy", false) || from.Target().Type == "local"
	origins := c.allOrigins()
	isSource := func(origin *journal.Origin) bool {
		return mayCopy && origin.WasAt(inWorkspaceOf(origin, from).Target())
	}
	for id, origin := range origins {
		if meansToCopy && isSource(origin) {
			c.noteLeaving(ctx, id, a.inv.DataDir)
		}
	}
	return func() {
		to, err := backend.Recorded(a.inv)
		if err != nil {
			return
		}
		if pending, _ := c.allUnsaved(); mayCopy && !from.Same(to) { // the checks report what cannot be read
			for _, unsaved := range pending {
				c.followRename(ctx, from.Target(), unsaved)
			}
		}
		for id, origin := range origins {
			var seen copying
			switch {
			case isSource(origin) && !from.Same(to):
				// A place that the state has left can have another by now, or none.
				seen = copying{surelyOffered: origin.IsAt(inWorkspaceOf(origin, from).Target()), asked: a.end.askedToCopy}
			case origin.Leaving == a.inv.DataDir: // a stopped init would have asked about anything that the state had
				seen = copying{surelyOffered: from.Same(to), asked: len(origin.Sample) > 0}
			case isSource(origin):
				c.noteLeaving(ctx, id, "")
				continue
			default:
				continue
			}
			if c.followInit(ctx, a, to, id, origin, seen) {
				c.noteLeaving(ctx, id, "")
			}
		}
	}
}

// A copying is what is known of an init's offer to copy a state to a backend.
type copying struct {
	surelyOffered bool // if there was anything to copy
	asked         bool
}

func inWorkspaceOf(origin *journal.Origin, b backend.Backend) backend.Backend {
	b.Workspace = origin.Target.Workspace
	return b
}

// followInit notes a move to the backend that an init has recorded, if there was one. It reports whether it could tell.
func (c *call) followInit(ctx context.Context, a *attempt, to backend.Backend, id string, origin *journal.Origin, seen copying) bool {
	there := site{inv: a.inv, tool: a.tool, attr: a.attr, backend: inWorkspaceOf(origin, to)}
	if to.Type == "http" { // it has no workspaces, and gets the one that was selected
		if there.backend = to; origin.Target.Workspace != a.backend.Workspace {
			return true
		}
	}
	if origin.IsAt(there.backend.Target()) {
		return true
	}
	c.opts.Logger.WarnContext(ctx, "the backend has changed, and the old one lacks what a run could not save", "id", id)
	theirs, err := c.pull(ctx, there)
	if err != nil && (a.end.err != nil || ctx.Err() != nil) {
		return false
	}
	// The tools ask only about a state that has something, and a yes would have brought that.
	hadNothingToCopy := len(theirs.Marks()) == 0 && !seen.asked
	cannotTell := err != nil || origin.Base == nil && len(theirs.Marks()) > 0
	if seen.surelyOffered && (hadNothingToCopy || cannotTell) || c.isCopy(theirs.State, id, origin) {
		c.noteMove(ctx, id, origin, there.backend.Target())
	}
	return true
}

// followPush notices a migration by hand: a pull, an init for another backend, and a push.
func (c *call) followPush(ctx context.Context, a *attempt) {
	for id, origin := range c.allOrigins() {
		if origin.Target.Dir != a.target.Dir || origin.IsAt(a.target) {
			continue
		}
		if theirs, err := c.pull(ctx, a.site); err == nil && c.isCopy(theirs.State, id, origin) {
			c.noteMove(ctx, id, origin, a.target)
		}
	}
}

// isCopy is false for a state of the new backend's own, as when the person declined the copy.
func (c *call) isCopy(theirs statefile.State, id string, origin *journal.Origin) bool {
	hasSameLineage := origin.Base != nil && theirs.Lineage != "" && theirs.Lineage == origin.Base.Lineage
	return hasSameLineage || c.sharesAnObject(theirs, id, origin)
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

func (c *call) noteLeaving(ctx context.Context, id string, dataDir string) {
	if err := c.journal.NoteLeaving(id, dataDir); err != nil {
		c.opts.Logger.WarnContext(ctx, "could not journal that a state may move", "id", id, "error", err)
	}
}
