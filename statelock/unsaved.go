package statelock

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/procsafe/procsafe/statelock/internal/shared"

	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/statelock/internal/backend"
	"github.com/procsafe/procsafe/statelock/internal/journal"
)

// resolvingKey marks the context that Resolve gives to the caller's function, whose runs are not blocked.
type resolvingKey struct{ state string }

// Resolve ends the block that an unsaved state puts on runs, in a way of the caller's own.
// [Guard.Push] and [Guard.SetAside] are the usual ones. It calls resolve
// with the path of each errored.tfstate that is kept under the key, oldest first, and deletes the copy
// when resolve returns nil. The path is "" if the tool could only print the
// state. With nothing to resolve, it does nothing.
//
// resolve may push the file with "state push", move it to a safe place, or just
// return nil to discard it. Runs with the context that it is given are not
// blocked. Send a push through [Guard.Run], which checks it: the tools accept one over newer state.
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
	c.store.tolerate(ctx, c.store.bring(ctx, shared.ScopeOf(c.state.Name())))
	defer c.store.send(ctx, shared.ScopeOf(c.state.Name()))
	return c.state.Resolving(ctx, func(ctx context.Context) error {
		if err := c.state.Rescue(ctx); err != nil {
			return journalError(err)
		}
		pending, err := c.state.Unsaved()
		if err != nil {
			return journalError(err)
		}
		for _, unsaved := range pending {
			if err := resolve(context.WithValue(ctx, resolvingKey{c.key}, true), unsaved.Path); err != nil {
				return err
			}
			if err := c.lift(ctx, unsaved, "was dealt with"); err != nil {
				return err
			}
		}
		return nil
	})
}

// SetAside lets runs go on without the unsaved state of this ID, and returns where in
// Options.SetAsideDir it is kept. That is "" if the tool could only print it. The next apply
// may create its resources again. An ID that is not known matches [os.ErrNotExist].
func (g *Guard) SetAside(ctx context.Context, id string) (path string, err error) {
	err = g.resolving(ctx, id, func(ctx context.Context, c *call, unsaved journal.Unsaved) error {
		if path, err = c.copyAside(unsaved); err == nil {
			err = c.shareAside(ctx, path)
		}
		if err != nil {
			return err
		}
		return c.lift(ctx, unsaved, "was set aside")
	})
	return path, err
}

// resolving calls fn while nobody else deals with the unsaved states of that key.
func (g *Guard) resolving(ctx context.Context, id string, fn func(context.Context, *call, journal.Unsaved) error) error {
	store := g.newSharing()
	storeErr := store.bringByID(ctx, id)
	unsaved, err := g.findUnsaved(id)
	if err != nil {
		return cmp.Or(storeErr, err)
	}
	defer store.send(ctx, shared.ScopeOf(unsaved.State.Name()))
	return unsaved.State.Resolving(ctx, func(ctx context.Context) error {
		if unsaved, err = g.findUnsaved(id); err != nil { // another may have been first
			return err
		}
		return fn(ctx, g.callOn(unsaved.State), unsaved)
	})
}

func (g *Guard) findUnsaved(id string) (journal.Unsaved, error) {
	states, err := g.journal.States()
	for _, state := range states {
		pending, readErr := state.Unsaved()
		if at := slices.IndexFunc(pending, func(u journal.Unsaved) bool { return u.ID == id }); at >= 0 {
			return pending[at], nil
		}
		err = errors.Join(err, readErr)
	}
	return journal.Unsaved{}, cmp.Or[error](err, unknownID("nothing unsaved", id))
}

// copyAside returns "" for a state that the tool could only print.
func (c *call) copyAside(unsaved journal.Unsaved) (path string, err error) {
	if unsaved.Path == "" {
		return "", nil
	}
	data, err := unsaved.Read()
	if err == nil {
		path, err = c.keepAside("errored", data, data)
	}
	return path, journalError(err)
}

// keepAside returns once the file is on the disk. It is named for its content, so that each
// state is kept once.
func (c *call) keepAside(kind string, content, data []byte) (path string, err error) {
	path = filepath.Join(c.opts.SetAsideDir, fmt.Sprintf("%s-%.6x.tfstate", kind, sha256.Sum256(content)))
	return path, disk.WriteFile(path, data)
}

// shareAside copies to the Store a state of which the last copy would else be thrown away with this machine.
func (c *call) shareAside(ctx context.Context, path string) error {
	if c.store == nil || path == "" {
		return nil
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return journalError(err)
	}
	return storeError(c.store.KeepAside(ctx, filepath.Base(path), data))
}

// lift ends the block of an unsaved state, and deletes the journal's copy.
func (c *call) lift(ctx context.Context, unsaved journal.Unsaved, how string) error {
	// The state may have been pushed, so this must not be lost to a cancel.
	resolve := func(ledger *journal.Ledger) error { return ledger.Resolve(unsaved) }
	if err := unsaved.State.WithLedger(context.WithoutCancel(ctx), resolve); err != nil {
		return journalError(err)
	}
	c.auditLeftover(ctx, EventResolved, "unsaved state "+unsaved.ID+" "+how)
	c.opts.Logger.InfoContext(ctx, "resolved an unsaved state", "state", c.key)
	return nil
}

// mayBeBlockedBy reports whether what a run has left may belong to the attempt's state. Keys do not
// settle that: one state can have several addresses, and one address several states.
func (a *attempt) mayBeBlockedBy(left journal.Leftover) bool {
	origin, hasChosenKey := left.Origin, isChosenKey(a.call.key)
	if left.State.Is(a.call.state) && (origin == nil || hasChosenKey) {
		return true // the key is all that is known, or the caller vouches for it
	}
	if origin.HasMovedTo(a.target) {
		if origin.IsAt(a.target) || len(origin.Sample) == 0 {
			return true
		}
		// The state has been here and moved on. What is here now may be another project's.
		return a.before() == nil || origin.IsSampledIn(a.before())
	}
	if hasChosenKey && isChosenKey(left.State.Key()) {
		// The caller tells them apart, and knows more than a wrapper's directory, which looks local.
		return a.target.Type != "local" && backend.SurelySame(origin.Target, a.target)
	}
	// Reading the state starts the tool, so first see whether even the same lineage would leave it another.
	target, ifSameLineage := a.target, a.target
	if ifSameLineage.Lineage = origin.Target.Lineage; !backend.MaySame(origin.Target, ifSameLineage) {
		return false
	}
	// Where the addresses leave a doubt, the lineage may settle it. A state that has moved leaves its address to others.
	if !origin.IsAt(target) && origin.Target.Lineage != "" {
		if current := a.before(); current != nil && (!origin.WasAt(target) || !origin.IsSampledIn(current)) {
			const matchesNoLineage = "none yet"
			target.Lineage, target.Access = cmp.Or(current.Lineage, matchesNoLineage), ""
		}
	}
	return backend.MaySame(origin.Target, target)
}

// checkUnsaved returns the error that blocks the attempt's command, if there is one.
// rescueErr is the result of the latest search for errored.tfstate.
func (c *call) checkUnsaved(ctx context.Context, a *attempt, rescueErr, runErr error) error {
	if c.resolving || !backend.BuildsOnState(a.inv) {
		return nil
	}
	if failed := (*journal.RescueError)(nil); errors.As(rescueErr, &failed) {
		return c.blocked(ctx, journal.Unsaved{Path: failed.Original}, because(failed.Error()), errors.Join(runErr, rescueErr))
	}
	pending, err := c.state.AllUnsaved()
	for _, unsaved := range pending {
		unsaved.FollowRename(ctx, a.target)
	}
	// One that no guarded run wrote may be years old, and the plain tool runs beside it.
	at := slices.IndexFunc(pending, func(u journal.Unsaved) bool { return !u.IsStray() && a.mayBeBlockedBy(u.Leftover) })
	if err = errors.Join(rescueErr, err); at < 0 && err != nil {
		return errors.Join(runErr, journalError(err))
	} else if at < 0 {
		return nil
	}
	unsaved, name := pending[at], c.nameOf(a.target)
	if unsaved.Origin != nil && !unsaved.State.Is(c.state) {
		name = unsaved.Origin.Target.Name + ", which may be this state"
	}
	where := "its errored.tfstate is kept as " + unsaved.ID
	if unsaved.Path == "" {
		where = "it left no errored.tfstate, and may have printed the state in its output"
	}
	why := because(name).and(where).advise("no plan or apply starts until Guard.Push or Guard.SetAside has dealt with it")
	return c.blocked(ctx, unsaved, why, runErr)
}

func (c *call) blocked(ctx context.Context, unsaved journal.Unsaved, why reasons, cause error) error {
	c.report.StateMayBeIncomplete, c.report.UnsavedState, c.report.UnsavedID = true, unsaved.Path, unsaved.ID
	c.auditLeftover(ctx, EventBlocked, why.facts("; "))
	return &Error{Err: cause, kind: ErrUnsavedState, why: why}
}
