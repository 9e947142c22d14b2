package statelock

// This file decides what a killed apply means for later runs. The tools save their state only now and
// then, so the next apply would create again what a killed one has created last.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/procsafe/procsafe/statelock/internal/journal"
	"github.com/procsafe/procsafe/statelock/internal/shared"
	"github.com/procsafe/procsafe/statelock/internal/statefile"
)

// InspectApply compares the killed apply of this ID with its state, and changes nothing. It needs
// Options.Tool, and finds the state as [Guard.Push] does. An ID that is not known matches [os.ErrNotExist].
func (g *Guard) InspectApply(ctx context.Context, id string, ws Workspace) (KilledApply, error) {
	if g.opts.Tool == "" {
		return KilledApply{}, errors.New("statelock: InspectApply needs Options.Tool")
	}
	apply, err := g.findApply(id, g.newSharing().bringByID(ctx, id))
	if err != nil {
		return KilledApply{}, err
	}
	c := g.callOn(apply.State)
	here, err := c.siteOf(ws)
	if err != nil {
		return KilledApply{}, err
	}
	at, found := here.find(apply.Origin.Places()...)
	if !found {
		return KilledApply{}, wrongDirectory(apply.Origin.Target.Name)
	}
	state, err := c.own.pull(ctx, at)
	if err != nil {
		return KilledApply{}, withVariablesHint(err, apply.Origin.Target)
	}
	return c.compareApply(apply, at, state.State)
}

// Dismiss forgets the killed apply of this ID, so that the next apply runs, and may create its resources
// again. That is audited. An ID that is not known matches [os.ErrNotExist]. If the Store fails, the Logger is
// warned that the apply can block again.
func (g *Guard) Dismiss(ctx context.Context, id string) error {
	storeErr := g.newSharing().bringByID(ctx, id)
	apply, err := g.findApply(id, storeErr)
	if err != nil {
		return err
	}
	entry := journal.Entry{Reason: "killed apply " + id + " was dismissed"}
	c := g.callOn(apply.State)
	if err := c.audit(ctx, EventDismissed, entry); err != nil {
		return journalError(err)
	}
	if storeErr != nil { // it may have a record of the run that this journal knows nothing of
		c.opts.Logger.WarnContext(ctx, "the store has failed, so this killed apply can block again: "+
			"if it does, dismiss it once more", "id", id, "error", storeErr)
	}
	defer c.store.send(ctx, shared.ScopeOf(c.state.Name()))
	return journalError(apply.Forget(ctx))
}

// findApply takes the failure of the Store, if any, which may be why the journal lacks the apply.
func (g *Guard) findApply(id string, storeErr error) (journal.Apply, error) {
	killed, err := g.journal.KilledApplies()
	if at := slices.IndexFunc(killed, func(apply journal.Apply) bool { return apply.ID == id }); at >= 0 {
		return killed[at], nil
	}
	return journal.Apply{}, cmp.Or[error](journalError(err), storeErr, unknownID("no killed apply", id))
}

func describeApply(apply journal.Apply) KilledApply {
	target := apply.Origin.Target
	return KilledApply{
		ID: apply.ID, Name: target.Name, Started: apply.Started,
		Dir: target.Dir, DataDir: target.DataDir, Workspace: target.Workspace, Tool: apply.Origin.Tool, origin: apply.Origin,
	}
}

func (c *call) compareApply(apply journal.Apply, at site, state statefile.State) (KilledApply, error) {
	events, err := apply.Events()
	killed, base := describeApply(apply), apply.Origin.Base
	killed.Dir, killed.DataDir, killed.Workspace, killed.Tool = at.inv.Dir, at.inv.DataDir, at.backend.Workspace, at.tool
	killed.VarFiles = at.target.VarFiles
	if apply.Origin.HasMovedTo(at.target) {
		killed.Name = at.target.Name
	}
	killed.Resources = lacking(events, state, base != nil && *base == state.Revision)

	// An apply that imported these resources can have replaced some, and been killed too.
	others, _ := c.journal.KilledApplies() // without them, more is listed
	for _, later := range others {
		if later.Started.After(apply.Started) && (later.State.Is(apply.State) || killed.SharesState(describeApply(later))) {
			laterEvents, _ := later.Events()
			destroys := destroyedBy(laterEvents)
			killed.Resources = slices.DeleteFunc(killed.Resources, func(r Resource) bool {
				return r.Fate == Created && destroys(r.Address, r.ID)
			})
		}
	}
	slices.SortStableFunc(killed.Resources, func(a, b Resource) int { return cmp.Compare(a.Fate, b.Fate) })
	return killed, journalError(err)
}

// changesResources reports an apply or a destroy. What a wrapper does cannot be told.
func (l *launch) changesResources() bool {
	return (l.inv.Subcommand == "apply" || l.inv.Subcommand == "destroy") && !l.inv.Bool("refresh-only", false)
}

// A killedCheck compares an attempt's state with the killed applies that may be its own, before and after it.
type killedCheck struct {
	*attempt
	open []suspense // those that it runs in spite of
}

// A suspense is a killed apply whose resources the state may still lack.
type suspense struct {
	record journal.Apply
	KilledApply
}

// compareAll compares those of the attempt's state with it, and forgets those that it has caught up with.
// If the state cannot be read, unread says why, and it counts as lacking everything.
func (k *killedCheck) compareAll(ctx context.Context) (open []suspense, unread, err error) {
	killed, err := k.call.journal.KilledApplies()
	killed = slices.DeleteFunc(killed, func(apply journal.Apply) bool { return !k.mayBeBlockedBy(apply.Leftover) })
	if len(killed) == 0 {
		return nil, nil, journalError(err)
	}
	state, unread := k.pull(ctx)
	for _, apply := range killed {
		compared, err := k.call.compareApply(apply, k.site, state.State)
		switch {
		case err != nil:
			return nil, nil, err
		case compared.mayHaveLost():
			open = append(open, suspense{apply, compared})
		case unread == nil && k.isSurelyOn(apply):
			_ = apply.Forget(ctx) // the next run tries again
		}
	}
	return open, unread, nil
}

// isSurelyOn decides whether what the attempt finds may end a record. Another state lacks nothing of it.
func (k *killedCheck) isSurelyOn(apply journal.Apply) bool {
	theirs, ours := apply.Origin.Target, k.target
	isSameCheckout := theirs.Dir == ours.Dir && theirs.DataDir == ours.DataDir && theirs.Name == ours.Name
	if apply.Origin.WasAt(ours) || isSameCheckout {
		return true
	}
	current := k.before()
	return current != nil && current.Lineage != "" && current.Lineage == theirs.Lineage
}

// pull reads the state that the attempt's command uses.
func (k *killedCheck) pull(ctx context.Context) (snapshot, error) {
	if k.backend.LocalFile() != "" && !k.backend.UsesPlan() { // which -state can name, unlike for a pull
		if state := k.call.own.readState(ctx, k.site); state != nil && state.Encrypted == "" {
			return snapshot{State: *state}, nil
		}
	}
	if leads, _ := k.leadsToOwnBackend(); k.tool == "" || !leads && k.target.IsKnown() {
		return snapshot{}, errors.New("the tool cannot read it from here")
	}
	at, cleanUp, err := k.call.own.withPlanVariables(k.site)
	defer cleanUp()
	if err != nil {
		return snapshot{}, err
	}
	return k.call.own.pull(ctx, at)
}

// check returns the error that stops an apply from creating again what a killed one has created. A
// plan checks too: it warns, and ends a record before later work can make the state seem to lack something.
func (k *killedCheck) check(ctx context.Context) error {
	if k.call.resolving || !k.changesResources() && k.inv.Subcommand != "plan" {
		return nil
	}
	open, unread, err := k.compareAll(ctx)
	if err != nil || ctx.Err() != nil {
		return cmp.Or(err, k.call.notStarted(ctx, ctx.Err()))
	}
	var ids []string
	for _, killed := range open {
		ids = append(ids, killed.ID)
	}
	for _, killed := range open {
		k.call.report.KilledApply = &killed.KilledApply
		if k.changesResources() && !k.importsAll(ctx, killed, ids) {
			return k.blocked(ctx, killed.KilledApply, unread)
		}
	}
	for _, killed := range open {
		if unread == nil && (len(killed.lost()) == 0 || !k.changesResources()) {
			k.call.opts.Logger.WarnContext(ctx, "the state may lack resources of a killed apply",
				"apply", killed.ID, "resources", killed.listing().String())
		}
	}
	k.open = open
	return nil
}

// importsAll reports whether the command would take up all that the killed apply has lost. ids are
// of all the state's killed applies.
func (k *killedCheck) importsAll(ctx context.Context, killed suspense, ids []string) bool {
	lost := killed.lost()
	if len(lost) == 0 || k.inv.Subcommand == "destroy" || k.inv.Bool("destroy", false) { // which ignores imports
		return len(lost) == 0
	}
	imports := k.backend.Imports(killed.record.Imports, ids, func(plan string) []byte {
		shown, _ := k.call.own.output(ctx, k.site, "show", "-json", plan) // then it imports nothing
		return shown
	})
	return !slices.ContainsFunc(lost, func(r Resource) bool { return r.Occupied || !imports(r.Address, r.ID) })
}

func (k *killedCheck) blocked(ctx context.Context, killed KilledApply, unread error) error {
	why := because(k.call.nameOf(k.target) + ", applied at " + killed.Started.Format(time.RFC3339))
	k.call.auditLeftover(ctx, EventBlocked, fmt.Sprintf("the state lacks %d resources of killed apply %s", len(killed.lost()), killed.ID))
	refusal := &Error{Err: unread, kind: ErrUnsavedResources}
	if failed := new(Error); errors.As(unread, &failed) {
		refusal.Output = failed.Output
	}
	if unread != nil {
		why = why.and("the state could not be read, and may have them after all")
	}
	why = append(why, killed.listing()...)
	refusal.why = why.advise("add Report.KilledApply.Imports to the root module, or call Guard.Dismiss")
	k.call.report.StateMayBeIncomplete = true
	return refusal
}

// settle ends the records that a successful apply has dealt with. It goes by address, since an import can
// give a resource another form of its ID. What was only in doubt has been named, and has been applied again.
func (k *killedCheck) settle(ctx context.Context) {
	if len(k.open) == 0 || !k.changesResources() {
		return
	}
	state, err := k.pull(ctx)
	isWhole := k.inv.Value("target") == "" && k.inv.Value("exclude") == ""
	for _, killed := range k.open {
		now, readErr := k.call.compareApply(killed.record, k.site, state.State)
		isMissing := func(r Resource) bool { return !r.Occupied && (r.Fate == Created || !isWhole) }
		// A state that has gained all the lost resources is the apply's, whatever its address.
		mayEnd := k.isSurelyOn(killed.record) || len(killed.lost()) > 0 && len(now.lost()) == 0
		hasCaughtUp := err == nil && readErr == nil && !slices.ContainsFunc(now.Resources, isMissing)
		if mayEnd && hasCaughtUp && killed.record.Forget(ctx) == nil {
			k.call.auditLeftover(ctx, EventResolved, "killed apply "+killed.ID+" was followed by one that succeeded")
			k.call.report.KilledApply = nil
		}
	}
}

// startRecording journals what an apply does. It runs all the same if that fails.
func (a *attempt) startRecording(ctx context.Context) {
	if !a.changesResources() || a.first == nil || a.savesRemotely() {
		return
	}
	start := journal.ApplyStart{Origin: a.signs.facts.Origin, Imports: a.backend.ImportDigests(), Objects: map[string]string{}}
	if a.presence != nil {
		start.OnWrite = a.presence.SendEvents
	}
	start.Planned, _, _ = a.backend.PlannedChanges()
	for _, object := range cmp.Or(a.before(), &statefile.State{}).Objects() {
		if !object.Deposed {
			start.Objects[object.Address] = object.Fingerprint()
		}
	}
	var err error
	if a.recorder, err = a.call.state.RecordApply(ctx, a.record, start); err != nil {
		a.call.opts.Logger.WarnContext(ctx, "if this apply is killed, its resources will not be known", "error", err)
	}
}

func (a *attempt) stopRecording(ctx context.Context) {
	keep := a.end.mayHaveLostResources(a.launch)
	if err := a.recorder.Close(keep); err != nil && keep {
		a.call.opts.Logger.WarnContext(ctx, "the record of this apply may lack resources", "error", err)
	}
}
