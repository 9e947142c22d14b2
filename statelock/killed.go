package statelock

// This file decides what a killed apply means for later runs.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/procsafe/procsafe/statelock/internal/applylog"
	"github.com/procsafe/procsafe/statelock/internal/backend"
	"github.com/procsafe/procsafe/statelock/internal/journal"
	"github.com/procsafe/procsafe/statelock/internal/statefile"
)

// InspectApply compares the killed apply of this ID with its state, and changes nothing. It needs
// Options.Tool, and finds the state as [Guard.Push] does. An ID that is not known matches [os.ErrNotExist].
func (g *Guard) InspectApply(ctx context.Context, id string, ws Workspace) (KilledApply, error) {
	if g.opts.Tool == "" {
		return KilledApply{}, errors.New("statelock: InspectApply needs Options.Tool")
	}
	apply, err := findApply(g.journal, id)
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
	state, err := c.pull(ctx, at)
	if err != nil {
		return KilledApply{}, withVariablesHint(err, apply.Origin.Target)
	}
	return c.compareApply(apply, at, state.State)
}

// Dismiss forgets the killed apply of this ID, so that the next apply runs, and may create its resources
// again. That is audited. An ID that is not known matches [os.ErrNotExist].
func (g *Guard) Dismiss(ctx context.Context, id string) error {
	apply, err := findApply(g.journal, id)
	if err != nil {
		return err
	}
	if err := g.callOn(apply.State).audit(ctx, journal.Entry{Event: journal.Dismissed, Reason: "killed apply " + id + " was dismissed"}); err != nil {
		return journalError(err)
	}
	return journalError(apply.Forget(ctx))
}

func findApply(in *journal.Journal, id string) (journal.Apply, error) {
	killed, err := in.KilledApplies()
	if at := slices.IndexFunc(killed, func(apply journal.Apply) bool { return apply.ID == id }); at >= 0 {
		return killed[at], nil
	}
	return journal.Apply{}, cmp.Or[error](journalError(err),
		&Error{Err: os.ErrNotExist, why: because(fmt.Sprintf("no killed apply has the ID %.40q; it may have been resolved", id), "")})
}

func describeApply(apply journal.Apply) KilledApply {
	target := apply.Origin.Target
	return KilledApply{
		ID: apply.ID, Name: target.Name, Started: apply.Started,
		Dir: target.Dir, DataDir: target.DataDir, Workspace: target.Workspace, Tool: apply.Origin.Tool, origin: &apply.Origin,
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
	lacks := applylog.Lacks(events, state, base != nil && *base == state.Revision)

	// An apply that imported these resources can have replaced some, and been killed too.
	others, _ := c.journal.KilledApplies() // without them, more is listed
	for _, later := range others {
		if later.Started.After(apply.Started) && (later.State.Is(apply.State) || killed.SharesState(describeApply(later))) {
			laterEvents, _ := later.Events()
			destroys := applylog.Destroys(laterEvents)
			lacks = slices.DeleteFunc(lacks, func(lack applylog.Lack) bool { return lack.Fate == applylog.Created && destroys(lack.Address, lack.ID) })
		}
	}
	ids := map[string][]string{}
	for _, object := range state.Objects() {
		if id := object.ShownID(); id != "" {
			ids[object.Address] = append(ids[object.Address], id)
		}
	}
	for _, lack := range lacks {
		killed.Resources = append(killed.Resources, Resource{
			lack.Address, lack.ID, Fate(lack.Fate), lack.Occupied, lack.Replaces, lack.OldGone && !lack.Deposed, lack.OldAddress, ids[lack.OldAddress],
		})
	}
	slices.SortStableFunc(killed.Resources, func(a, b Resource) int { return cmp.Compare(a.Fate, b.Fate) })
	return killed, journalError(err)
}

// changesResources reports an apply or a destroy. What a wrapper does cannot be told.
func (l *launch) changesResources() bool {
	return (l.inv.Subcommand == "apply" || l.inv.Subcommand == "destroy") && !l.inv.Bool("refresh-only", false)
}

// A suspense is a killed apply whose resources the state may still lack.
type suspense struct {
	record journal.Apply
	KilledApply
}

// killedApplies compares those of the attempt's state with it, and forgets those that it has caught up with.
// If the state cannot be read, unread says why, and it counts as lacking everything.
func (c *call) killedApplies(ctx context.Context, a *attempt) (open []suspense, unread, err error) {
	killed, err := c.journal.KilledApplies()
	killed = slices.DeleteFunc(killed, func(apply journal.Apply) bool { return !c.mayConcern(a, apply.State, &apply.Origin) })
	if len(killed) == 0 {
		return nil, nil, journalError(err)
	}
	state, unread := c.pullFor(ctx, a)
	for _, apply := range killed {
		compared, err := c.compareApply(apply, a.site, state.State)
		switch {
		case err != nil:
			return nil, nil, err
		case compared.mayHaveLost():
			open = append(open, suspense{apply, compared})
		case unread == nil && a.isSurelyOn(apply):
			_ = apply.Forget(ctx) // the next run tries again
		}
	}
	return open, unread, nil
}

// isSurelyOn decides whether what the attempt finds may end a record.
func (a *attempt) isSurelyOn(apply journal.Apply) bool {
	theirs := apply.Origin.Target
	if apply.Origin.HasMovedTo(a.target) {
		return true
	}
	if backend.SurelySame(theirs, a.target) || theirs.Dir == a.target.Dir && theirs.DataDir == a.target.DataDir && theirs.Name == a.target.Name {
		return true
	}
	current := a.before()
	return current != nil && current.Lineage != "" && current.Lineage == theirs.Lineage
}

// pullFor reads the state that the attempt's command uses.
func (c *call) pullFor(ctx context.Context, a *attempt) (snapshot, error) {
	if a.backend.LocalFile() != "" && !a.backend.UsesPlan() { // which -state can name, unlike for a pull
		if state := c.readState(ctx, a.site); state != nil && state.Encrypted == "" {
			return snapshot{State: *state}, nil
		}
	}
	if leads, _ := a.leadsToOwnBackend(); a.tool == "" || !leads && a.target.IsKnown() {
		return snapshot{}, errors.New("the tool cannot read it from here")
	}
	at, cleanUp, err := c.withPlanVariables(a.site)
	defer cleanUp()
	if err != nil {
		return snapshot{}, err
	}
	return c.pull(ctx, at)
}

// checkKilled returns the error that stops an apply from creating again what a killed one has created. A
// plan checks too: it warns, and ends a record before later work can make the state seem to lack something.
func (c *call) checkKilled(ctx context.Context, a *attempt) error {
	if c.resolving || !a.changesResources() && a.inv.Subcommand != "plan" {
		return nil
	}
	open, unread, err := c.killedApplies(ctx, a)
	if err != nil || ctx.Err() != nil {
		return cmp.Or(err, c.notStarted(ctx, ctx.Err()))
	}
	var ids []string
	for _, killed := range open {
		ids = append(ids, killed.ID)
	}
	for _, killed := range open {
		c.report.KilledApply = &killed.KilledApply
		if a.changesResources() && !c.importsAll(ctx, a, killed, ids) {
			return c.blockedByKilled(ctx, a, killed.KilledApply, unread)
		}
	}
	for _, killed := range open {
		if unread == nil && (len(killed.lost()) == 0 || !a.changesResources()) {
			c.opts.Logger.WarnContext(ctx, "the state may lack resources of a killed apply", "apply", killed.ID, "resources", killed.listing().String())
		}
	}
	a.suspenses = open
	return nil
}

// importsAll reports whether the command would take up all that the killed apply has lost. ids are of all the state's killed applies.
func (c *call) importsAll(ctx context.Context, a *attempt, killed suspense, ids []string) bool {
	lost := killed.lost()
	if len(lost) == 0 || a.inv.Subcommand == "destroy" || a.inv.Bool("destroy", false) { // which ignores imports
		return len(lost) == 0
	}
	imports := a.backend.Imports(killed.record.Imports, ids, func(plan string) []byte {
		shown, _ := c.output(ctx, a.site, "show", "-json", plan) // then it imports nothing
		return shown
	})
	return !slices.ContainsFunc(lost, func(r Resource) bool { return r.Occupied || !imports(r.Address, r.ID) })
}

func (c *call) blockedByKilled(ctx context.Context, a *attempt, killed KilledApply, unread error) error {
	why := because(c.nameOf(a.target)+", applied at "+killed.Started.Format(time.RFC3339), "")
	c.auditUnsaved(ctx, journal.Blocked, fmt.Sprintf("the state lacks %d resources of killed apply %s", len(killed.lost()), killed.ID))
	refusal := &Error{Err: unread, kind: ErrUnsavedResources}
	if failed := new(Error); errors.As(unread, &failed) {
		refusal.Output = failed.Output
	}
	if unread != nil {
		why = append(why, reason{fact: "the state could not be read, and may have them after all"})
	}
	refusal.why = append(why, killed.listing()...)
	refusal.why[len(refusal.why)-1].remedy = "add Report.KilledApply.Imports to the root module, or call Guard.Dismiss"
	c.report.StateMayBeIncomplete = true
	return refusal
}

// settleKilled ends the records that a successful apply has dealt with. It goes by address, since an import can
// give a resource another form of its ID. What was only in doubt has been named, and has been applied again.
func (c *call) settleKilled(ctx context.Context, a *attempt) {
	if len(a.suspenses) == 0 || !a.changesResources() {
		return
	}
	state, err := c.pullFor(ctx, a)
	isWhole := a.inv.Value("target") == "" && a.inv.Value("exclude") == ""
	for _, killed := range a.suspenses {
		now, readErr := c.compareApply(killed.record, a.site, state.State)
		isMissing := func(r Resource) bool { return !r.Occupied && (r.Fate == Created || !isWhole) }
		mayEnd := a.isSurelyOn(killed.record) || len(killed.lost()) > 0 && len(now.lost()) == 0
		if err == nil && readErr == nil && mayEnd && !slices.ContainsFunc(now.Resources, isMissing) && killed.record.Forget(ctx) == nil {
			c.auditUnsaved(ctx, journal.Resolved, "killed apply "+killed.ID+" was followed by one that succeeded")
			c.report.KilledApply = nil
		}
	}
}

// startRecording journals what an apply does. It runs all the same if that fails.
func (c *call) startRecording(ctx context.Context, a *attempt) {
	if !a.changesResources() || a.first == nil || a.target.Type == "remote" || a.target.Type == "cloud" { // which save by themselves
		return
	}
	start := journal.ApplyStart{Origin: a.signs.facts.Origin, Imports: a.backend.ImportDigests(), Objects: map[string]string{}}
	start.Planned, _, _ = a.backend.PlannedChanges()
	for _, object := range cmp.Or(a.before(), &statefile.State{}).Objects() {
		if !object.Deposed {
			start.Objects[object.Address] = object.Fingerprint()
		}
	}
	var err error
	if a.recorder, err = c.state.RecordApply(ctx, a.record, start); err != nil {
		c.opts.Logger.WarnContext(ctx, "if this apply is killed, its resources will not be known", "error", err)
	}
}

func (c *call) stopRecording(ctx context.Context, a *attempt) {
	keep := a.end.mayHaveLostResources(a.launch)
	if err := a.recorder.Close(keep); err != nil && keep {
		c.opts.Logger.WarnContext(ctx, "the record of this apply may lack resources", "error", err)
	}
}
