package statelock

import (
	"context"

	"github.com/procsafe/procsafe/statelock/internal/backend"
	"github.com/procsafe/procsafe/statelock/internal/journal"
)

// A migration is a command that may copy a state to another backend. If a run has left something of that
// state unsaved, the block must follow the copy: the next apply there would create those resources again.
// It must not follow to a state that merely took the place, as when the person declined the copy.
type migration struct {
	*attempt
	// How things stood before an init.
	from      backend.Backend
	leftovers []journal.Leftover
}

// watchMigration is called before a command. Its result, called afterwards, notes where that has copied the
// states to. An init that fails may have done so first, and one that is stopped leaves the question to the next.
func (a *attempt) watchMigration(ctx context.Context) (after func()) {
	m := &migration{attempt: a}
	switch {
	case backend.PushedFile(a.inv) != "":
		return func() { m.afterPush(ctx) }
	case a.inv.Subcommand == "init":
		m.beforeInit(ctx)
		return func() { m.afterInit(ctx) }
	}
	return func() {}
}

// beforeInit marks what the init may copy, in case it is killed before we can look.
func (m *migration) beforeInit(ctx context.Context) {
	m.from, _ = backend.Recorded(m.inv) // one that cannot be read is the same as none
	m.leftovers = m.call.state.Leftovers()
	meansToCopy := backend.Migrates(m.inv) || m.from.Target().Type == "local" // which needs no option
	for _, left := range m.leftovers {
		if meansToCopy && m.mayCopy(left) {
			left.NoteLeaving(ctx, m.inv.DataDir)
		}
	}
}

// mayCopy reports whether the init starts from a place where the leftover's state is, or has been.
func (m *migration) mayCopy(left journal.Leftover) bool {
	return !m.inv.Bool("reconfigure", false) && left.Origin.WasAt(inWorkspaceOf(left, m.from).Target())
}

func inWorkspaceOf(left journal.Leftover, b backend.Backend) backend.Backend {
	b.Workspace = left.Origin.Target.Workspace
	return b
}

// A copying is what is known of an init's offer to copy a state to a backend.
type copying struct {
	surelyOffered bool // if there was anything to copy
	asked         bool
}

func (m *migration) afterInit(ctx context.Context) {
	to, err := backend.Recorded(m.inv)
	if err != nil {
		return
	}
	hasChanged := !m.from.Same(to)
	if hasChanged && !m.inv.Bool("reconfigure", false) {
		pending, _ := m.call.state.AllUnsaved() // the checks report what cannot be read
		for _, unsaved := range pending {
			unsaved.FollowRename(ctx, m.from.Target())
		}
	}
	for _, left := range m.leftovers {
		isSettled := m.mayCopy(left) // if the backend has stayed, nothing was copied
		switch {
		case m.mayCopy(left) && hasChanged:
			// A place that the state has left can have another by now, or none.
			wasThere := left.Origin.IsAt(inWorkspaceOf(left, m.from).Target())
			isSettled = m.follow(ctx, left, to, copying{surelyOffered: wasThere, asked: m.end.found.AskedToCopy})
		case left.Origin.Leaving == m.inv.DataDir:
			// An earlier init was stopped. It would have asked about anything that the state had.
			isSettled = m.follow(ctx, left, to, copying{surelyOffered: !hasChanged, asked: len(left.Origin.Sample) > 0})
		}
		if isSettled {
			left.NoteLeaving(ctx, "")
		}
	}
}

// follow notes a move to the backend that an init has recorded, if there was one. It reports whether it could tell.
func (m *migration) follow(ctx context.Context, left journal.Leftover, to backend.Backend, seen copying) bool {
	there := site{inv: m.inv, tool: m.tool, attr: m.attr, backend: inWorkspaceOf(left, to)}
	if to.Type == "http" { // it has no workspaces, and gets the one that was selected
		if there.backend = to; left.Origin.Target.Workspace != m.backend.Workspace {
			return true
		}
	}
	if left.Origin.IsAt(there.backend.Target()) {
		return true
	}
	m.call.opts.Logger.WarnContext(ctx, "the backend has changed, and the old one lacks what a run could not save",
		"id", left.ID)
	theirs, err := m.call.own.pull(ctx, there)
	if err != nil && (m.end.err != nil || ctx.Err() != nil) {
		return false
	}
	// The tools ask only about a state that has something, and a yes would have brought that.
	hadNothingToCopy := len(theirs.Marks()) == 0 && !seen.asked
	cannotTell := err != nil || left.Origin.Base == nil && len(theirs.Marks()) > 0
	if seen.surelyOffered && (hadNothingToCopy || cannotTell) || left.BelongsTo(theirs.State) {
		left.NoteMove(ctx, there.backend.Target())
	}
	return true
}

// afterPush notices a migration by hand: a pull, an init for another backend, and a push.
func (m *migration) afterPush(ctx context.Context) {
	for _, left := range m.call.state.Leftovers() {
		if left.Origin.Target.Dir != m.target.Dir || left.Origin.IsAt(m.target) {
			continue
		}
		if theirs, err := m.call.own.pull(ctx, m.site); err == nil && left.BelongsTo(theirs.State) {
			left.NoteMove(ctx, m.target)
		}
	}
}
