package statelock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/procsafe/procsafe/statelock/internal/journal"
)

// resolvingKey marks the context of a Resolve of one state.
type resolvingKey struct{ state string }

// Resolve ends the block that an unsaved state puts on runs. It calls resolve
// with the path of each kept errored.tfstate, oldest first, and deletes the copy
// when resolve returns nil. The path is "" if the tool could only print the
// state. With nothing to resolve, it does nothing.
//
// resolve may push the file with "state push", move it to a safe place, or just
// return nil to discard it. Runs with the context that it is given are not
// blocked, so a push can go through [Guard.Run] and recover a lock on its way.
// The tools accept a push over newer state, so check first that nothing else has
// written since.
//
// The original file is left where it is, and does not block runs again.
func (g *Guard) Resolve(ctx context.Context, state string, resolve func(ctx context.Context, path string) error) error {
	if resolve == nil {
		return errors.New("statelock: resolve is nil; to discard the state, pass a function that returns nil")
	}
	c, err := g.newCall(ctx, state)
	if err != nil {
		return err
	}
	return c.state.Resolving(ctx, func(ctx context.Context) error {
		if err := c.state.Rescue(ctx); err != nil {
			return journalError(err)
		}
		pending, err := c.state.Unsaved()
		if err != nil {
			return journalError(err)
		}
		for _, unsaved := range pending {
			if err := c.resolve(ctx, unsaved, resolve); err != nil {
				return err
			}
		}
		return nil
	})
}

func (c *call) resolve(ctx context.Context, unsaved journal.Unsaved, resolve func(context.Context, string) error) error {
	if err := resolve(context.WithValue(ctx, resolvingKey{c.key}, true), unsaved.Path); err != nil {
		return err
	}
	// The state may have been pushed, so this must not be lost to a cancel.
	ledger, err := c.state.Lock(context.WithoutCancel(ctx))
	if err != nil {
		return journalError(err)
	}
	defer ledger.Close()
	if err := ledger.Resolve(unsaved); err != nil {
		return journalError(err)
	}
	c.auditUnsaved(ctx, journal.Resolved, cmp.Or(unsaved.Path, "a state that the tool could only print")+" was dealt with")
	c.opts.Logger.InfoContext(ctx, "resolved an unsaved state", "state", c.key)
	return nil
}

// checkUnsaved returns the error that blocks runs, if there is one.
// rescueErr is the result of the latest search for errored.tfstate.
func (c *call) checkUnsaved(ctx context.Context, rescueErr, runErr error) error {
	const remedy = "; no run starts until Guard.Resolve has dealt with it"
	blocked := func(reason string) error {
		c.report.StateMayBeIncomplete = true
		c.auditUnsaved(ctx, journal.Blocked, reason)
		return &Error{Err: errors.Join(runErr, rescueErr), kind: ErrUnsavedState, reason: reason}
	}
	if failed := (*journal.RescueError)(nil); errors.As(rescueErr, &failed) {
		c.report.UnsavedState = failed.Original
		return blocked(failed.Error())
	}
	pending, err := c.state.Unsaved()
	// One that no guarded run wrote may be years old, and the plain tool runs beside it.
	pending = slices.DeleteFunc(pending, journal.Unsaved.IsStray)
	switch err = errors.Join(rescueErr, err); {
	case err != nil:
		return errors.Join(runErr, journalError(err))
	case len(pending) == 0 || ctx.Value(resolvingKey{c.key}) != nil:
		return nil
	case pending[0].Path == "":
		return blocked("it left no errored.tfstate, and may have printed the state in its output" + remedy)
	}
	c.report.UnsavedState = pending[0].Path
	return blocked(fmt.Sprintf("its errored.tfstate is kept as %s%s", pending[0].Path, remedy))
}

func (c *call) auditUnsaved(ctx context.Context, event journal.Event, reason string) {
	if err := c.audit(ctx, journal.Entry{Event: event, Reason: reason}); err != nil {
		c.opts.Logger.WarnContext(ctx, "could not write the audit log", "state", c.key, "error", err)
	}
}
