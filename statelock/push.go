package statelock

// This file is the whole of a push. The tools' own "state push" replaces any state of a lower serial, and
// each failed save has raised that of an errored.tfstate, so it can undo a colleague's apply. Instead:
//
//  1. [pusher.destination] goes to the backend and workspace that the failed run recorded.
//  2. [call.compare] reads what is there, and keeps a copy of both states.
//  3. [doubts] refuses, unless that is still what the run began with, or a person has confirmed it.
//  4. [pusher.write] pushes with the very next serial and no -force, so that the tool, under its own lock,
//     refuses if anyone has written since step 2. It then reads the state back.
//  5. Only then is the block lifted.

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"

	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/statelock/internal/backend"
	"github.com/procsafe/procsafe/statelock/internal/journal"
	"github.com/procsafe/procsafe/statelock/internal/statefile"
)

// A Confirmation is a person's word on what [Guard.Push] cannot know. The zero value confirms nothing.
type Confirmation struct {
	_ [0]func()

	// Serial, if set, accepts that the backend's state of this serial is replaced.
	Serial *uint64

	// To, if set, is the name of the state to write, as [PushReport.Name] gives it.
	To string
}

// A PushReport says what [Guard.Push] found. It is valid whatever the error.
type PushReport struct {
	// Name is that of the state that was compared, and Dir is from where it was reached.
	Name, Dir string

	// Pushed is false, with no error, if the backend had the same resources and outputs already.
	Pushed bool

	// Copy and BackendCopy are where both states are kept, in Options.SetAsideDir. The second is ""
	// if the backend had none.
	Copy, BackendCopy string

	// Differences lists first what a push loses.
	Differences []Difference

	// Needs is set with [ErrPushRefused], if a person could still allow the push.
	Needs *Confirmation

	// Run is about the tool's "state push".
	Run Report
}

// A Difference is a resource instance or an output that two states do not share. With both fields set,
// they have it with different values.
type Difference struct {
	Address              string
	InBackend, InUnsaved bool
}

// Push makes the unsaved state of this ID the backend's, and lifts its block. It needs Options.Tool.
//
// It writes to the backend and the workspace that the failed run recorded, from ws or else from the
// run's own directory. If neither is initialised for them, the error matches [ErrWrongDirectory].
//
// It writes only if the backend still has the lineage and the serial that the run started from, and
// never with -force, so the tool catches a racing write under its own lock. Otherwise, and if the
// target is not surely known, the error matches [ErrPushRefused]. Show a person the report, and with
// their consent call Push again with its Needs. Either way both states are kept.
//
// A lock in the way is handled as by [Guard.Run]. An ID that is not known matches [os.ErrNotExist].
func (g *Guard) Push(ctx context.Context, id string, ws Workspace, confirmed Confirmation) (report PushReport, err error) {
	if report.Run.Result = notStarted; g.opts.Tool == "" {
		return report, errors.New("statelock: Push needs Options.Tool")
	}
	err = g.resolving(ctx, id, func(ctx context.Context, c *call, unsaved journal.Unsaved) error {
		c.resolving = true
		err := pusher{c, unsaved, confirmed, &report}.push(ctx, ws)
		report.Run = c.report
		if unsaved.Origin != nil {
			return withVariablesHint(err, unsaved.Origin.Target)
		}
		return err
	})
	return report, err
}

// A pusher is one call of Push.
type pusher struct {
	*call
	unsaved   journal.Unsaved
	confirmed Confirmation
	found     *PushReport
}

func (p pusher) push(ctx context.Context, ws Workspace) error {
	if p.unsaved.Path == "" {
		why := because(`the tool could only print it; save it from the run's output, for "state push"`)
		return &Error{kind: ErrPushRefused, why: why}
	}
	here, err := p.siteOf(ws)
	if err != nil {
		return err
	}
	p.unsaved.FollowRename(ctx, here.target)
	at, err := p.destination(here)
	if err != nil {
		return err
	}
	p.found.Name, p.found.Dir = at.target.Name, at.inv.Dir
	kept, err := p.unsaved.Read()
	if err != nil {
		return journalError(err)
	}
	both, err := p.compare(ctx, at, kept)
	if p.found.Copy, p.found.BackendCopy = both.ourCopy, both.theirCopy; err != nil {
		return err
	}
	for _, d := range both.differences {
		p.found.Differences = append(p.found.Differences, Difference(d))
	}
	if needs, why := doubts(p.unsaved, at.target, both, p.confirmed); why != nil {
		p.found.Needs = needs
		p.auditLeftover(ctx, EventBlocked, "the push of "+p.unsaved.ID+" was refused: "+why.facts("; "))
		return &Error{kind: ErrPushRefused, why: why}
	}
	if len(both.differences) == 0 {
		return p.lift(ctx, p.unsaved, "was in the backend already")
	}
	if p.confirmed.Serial != nil { // it may be someone's work
		if err := p.shareAside(ctx, both.theirCopy); err != nil {
			return err
		}
	}
	if err := p.write(ctx, at, both); err != nil {
		return err
	}
	p.found.Pushed = true
	return p.lift(ctx, p.unsaved, fmt.Sprintf("was pushed to %s, over serial %d", at.target.Name, both.theirs.Serial))
}

// destination returns the site to compare the unsaved state with. [doubts] says if it may be written.
func (p pusher) destination(here site) (site, error) {
	at, found := p.likelySite(here)
	switch named := p.confirmed.To; {
	case found && (named == "" || named == at.target.Name):
		return at, nil
	case named == here.target.Name:
		return here, nil
	case named == "" && p.unsaved.Origin != nil:
		return site{}, wrongDirectory(p.unsaved.Origin.Target.Name)
	}
	return site{}, wrongDirectory(clip(cmp.Or(p.confirmed.To, p.key)))
}

// likelySite goes by what the journal knows of the run, the surest first.
func (p pusher) likelySite(here site) (at site, found bool) {
	isInitialised := here.backend.Type != ""
	if origin := p.unsaved.Origin; origin != nil {
		at, found = here.find(origin.Places()...)
		if leadsNowhere := !found || at.backend.Type == ""; leadsNowhere && isInitialised && !p.unsaved.Sure {
			return here, origin.Target.Type == "local" // so a wrapper's directory looks, and it can have run the tool anywhere
		}
		return at, found
	}
	workspace := backend.WorkspaceOfKey(p.key)
	if workspace == "" {
		return here, isInitialised
	}
	// An earlier release has recorded only the key, which at least rules other states out.
	likely := backend.Target{Dir: here.inv.Dir, DataDir: here.inv.DataDir, Workspace: workspace}
	if status, _ := p.state.Status(); status.LastRun != nil {
		likely.Dir, likely.DataDir = status.LastRun.Dir, status.LastRun.Dir+"/.terraform"
	}
	for _, route := range here.routesTo(likely) {
		if route.backend.HasKey(p.key) {
			return route, true
		}
	}
	return site{}, false
}

// A comparison is of an unsaved state with a backend's.
type comparison struct {
	ours, theirs       snapshot
	ourCopy, theirCopy string // where they are kept, also after an error
	differences        []statefile.Difference
}

// compare reads the backend's state, and keeps both aside. An encrypted one stays so on the disk.
func (c *call) compare(ctx context.Context, at site, kept []byte) (both comparison, err error) {
	if both.ourCopy, err = c.keepAside("errored", kept, kept); err != nil {
		return both, journalError(err)
	}
	both.ours.data = kept
	if both.ours.State, err = statefile.Parse(kept); err != nil {
		return both, &Error{Err: err, kind: ErrPushRefused, why: because(both.ourCopy + " is damaged: " + err.Error())}
	}
	isEncrypted := both.ours.Encrypted != ""
	if both.theirs, err = c.own.pull(ctx, at); err == nil && isEncrypted {
		both.ours, err = c.own.decrypt(ctx, at, kept)
	}
	toKeep := both.theirs.data
	if err == nil && isEncrypted && both.theirs.Lineage != "" {
		toKeep, err = c.own.encrypt(ctx, at, toKeep)
	}
	if err == nil && (both.theirs.Lineage != "" || len(both.theirs.Resources) > 0) {
		both.theirCopy, err = c.keepAside("backend", both.theirs.data, toKeep)
	}
	both.differences = statefile.Compare(both.ours.State, both.theirs.State)
	return both, err
}

// doubts says why the unsaved state may not be written to target, and what would settle that. It is pure.
func doubts(unsaved journal.Unsaved, target backend.Target, both comparison, confirmed Confirmation) (*Confirmation, reasons) {
	origin, current := unsaved.Origin, both.theirs.Revision
	needs := &Confirmation{To: confirmed.To, Serial: &current.Serial}
	var why reasons

	// Is it this state's?
	isRecordedTarget := unsaved.Sure && backend.SurelySame(origin.Target, target)
	if confirmed.To == "" && !isRecordedTarget {
		needs.To, why = target.Name, because("nothing on record shows that it belongs to "+target.Name)
		if unsaved.Sure {
			why = because("its run used " + origin.Target.Name + ", and with these settings " + target.Name + " may be another state")
		}
		// An empty backend can be the right one, if the run may have been the first apply.
		mayBeFirst := current.Lineage == "" && (!unsaved.Sure || origin.Target.Lineage == "")
		if origin.HasMovedTo(target) {
			why = because("the state has moved from " + origin.Target.Name + " to " + target.Name)
		} else if current.Lineage != both.ours.Lineage && !mayBeFirst {
			return nil, why.and("the backend has a state of another lineage, or none")
		}
	}

	// Would it replace anyone's work?
	switch {
	case len(both.differences) == 0:
	case confirmed.Serial != nil && *confirmed.Serial != current.Serial:
		why = why.and(fmt.Sprintf("%s is at serial %d now, not %d", target.Name, current.Serial, *confirmed.Serial))
	case confirmed.Serial != nil:
	case !unsaved.Sure || origin.Base == nil:
		why = why.and("what the backend had when the run began is not on record")
	case origin.Base.Lineage != "" && origin.Base.Lineage != current.Lineage:
		why = why.and(target.Name + " has another lineage than when the run began")
	case *origin.Base != current:
		why = why.and(fmt.Sprintf("%s has been written since the run began at serial %d, and is at serial %d",
			target.Name, origin.Base.Serial, current.Serial))
	}
	if why == nil {
		return nil, nil
	}
	return needs, why.advise("if a person agrees, pass PushReport.Needs")
}

// write pushes the unsaved state as the successor of the one that it was compared with.
func (p pusher) write(ctx context.Context, at site, both comparison) error {
	successor, err := statefile.Successor(both.ours.data, both.theirs.Revision)
	if err != nil {
		return fmt.Errorf("statelock: %w", err)
	}
	var output *execx.Capture
	newCmd := func() *exec.Cmd {
		cmd := at.command("state push", "-")
		output = execx.NewCapture(0)
		cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(successor), output, output
		return cmd
	}
	err = p.run(ctx, job{purpose: checkedPush, newCmd: newCmd})
	if errors.As(err, new(*exec.ExitError)) && !errors.As(err, new(*Error)) {
		return toolFailed("state push", output, err)
	} else if err != nil {
		return err
	}
	after, err := p.own.pull(ctx, at)
	if err == nil && after.Serial <= both.theirs.Serial {
		why := because(`"state push" succeeded, but the backend still has its old state`)
		return &Error{Output: output.String(), why: why}
	}
	return err
}
