package statelock

// This file is the whole answer to "where may an unsaved state be written, and over what?".

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"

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
		err := c.push(ctx, unsaved, ws, confirmed, &report)
		report.Run = c.report
		if unsaved.Origin != nil {
			return withVariablesHint(err, unsaved.Origin.Target)
		}
		return err
	})
	return report, err
}

func (c *call) push(ctx context.Context, unsaved journal.Unsaved, ws Workspace, confirmed Confirmation, report *PushReport) error {
	if unsaved.Path == "" {
		return &Error{kind: ErrPushRefused, why: because(`the tool could only print it; save it from the run's output, for "state push"`, "")}
	}
	here, err := c.siteOf(ws)
	if err != nil {
		return err
	}
	c.followRename(ctx, here.target, unsaved)
	at, err := c.destination(unsaved, here, confirmed.To)
	if err != nil {
		return err
	}
	report.Name, report.Dir = at.target.Name, at.inv.Dir
	kept, err := os.ReadFile(unsaved.Path)
	if err != nil {
		return journalError(err)
	}
	both, err := c.compare(ctx, at, kept, report)
	if err != nil {
		return err
	}
	if needs, why := doubts(unsaved, at.target, both, confirmed); why != nil {
		report.Needs = needs
		c.auditUnsaved(ctx, journal.Blocked, "the push of "+unsaved.ID+" was refused: "+why.facts("; "))
		return &Error{kind: ErrPushRefused, why: why}
	}
	if len(both.differences) == 0 {
		return c.lift(ctx, unsaved, "was in the backend already")
	}
	if err := c.write(ctx, at, both); err != nil {
		return err
	}
	report.Pushed = true
	return c.lift(ctx, unsaved, fmt.Sprintf("was pushed to %s, over serial %d", at.target.Name, both.theirs.Serial))
}

// destination returns the site to compare the unsaved state with. [doubts] says if it may be written.
func (c *call) destination(unsaved journal.Unsaved, here site, named string) (site, error) {
	var at site
	found, name := false, clip(c.key)
	switch workspace := backend.WorkspaceOfKey(c.key); {
	case unsaved.Origin != nil:
		name = unsaved.Origin.Target.Name
		at, found = here.find(unsaved.Origin.Places()...)
		if !unsaved.Sure && (!found || at.backend.Type == "") && here.backend.Type != "" { // a wrapper can have run the tool anywhere
			at, found = here, unsaved.Origin.Target.Type == "local"
		}
	case workspace != "":
		// An earlier release has recorded only the key, which at least rules other states out.
		likely := backend.Target{Dir: here.inv.Dir, DataDir: here.inv.DataDir, Workspace: workspace}
		if status, _ := c.state.Status(); status.LastRun != nil {
			likely.Dir, likely.DataDir = status.LastRun.Dir, status.LastRun.Dir+"/.terraform"
		}
		routes := here.routesTo(likely)
		if i := slices.IndexFunc(routes, func(route site) bool { return route.backend.HasKey(c.key) }); i >= 0 {
			at, found = routes[i], true
		}
	default:
		at, found = here, here.backend.Type != ""
	}
	switch {
	case found && cmp.Or(named, at.target.Name) == at.target.Name:
		return at, nil
	case named == here.target.Name:
		return here, nil
	}
	return site{}, wrongDirectory(cmp.Or(clip(named), name))
}

// A comparison is of an unsaved state with a backend's.
type comparison struct {
	ours, theirs snapshot
	differences  []statefile.Difference
}

// compare reads the backend's state, and keeps both aside.
func (c *call) compare(ctx context.Context, at site, kept []byte, report *PushReport) (both comparison, err error) {
	if report.Copy, err = c.keepAside("errored", kept, kept); err != nil {
		return both, journalError(err)
	}
	both.ours.data = kept
	if both.ours.State, err = statefile.Parse(kept); err != nil {
		return both, &Error{Err: err, kind: ErrPushRefused, why: because(report.Copy+" is damaged: "+err.Error(), "")}
	}
	isEncrypted := both.ours.Encrypted != ""
	if both.theirs, err = c.pull(ctx, at); err == nil && isEncrypted {
		both.ours, err = c.decrypt(ctx, at, kept)
	}
	toKeep := both.theirs.data
	if err == nil && isEncrypted && both.theirs.Lineage != "" {
		toKeep, err = c.encrypt(ctx, at, toKeep)
	}
	if err == nil && (both.theirs.Lineage != "" || len(both.theirs.Resources) > 0) {
		report.BackendCopy, err = c.keepAside("backend", both.theirs.data, toKeep)
	}
	if err != nil {
		return both, err
	}
	both.differences = statefile.Compare(both.ours.State, both.theirs.State)
	for _, d := range both.differences {
		report.Differences = append(report.Differences, Difference{d.Address, d.Side != statefile.OnlyOurs, d.Side != statefile.OnlyTheirs})
	}
	return both, nil
}

// doubts says why the unsaved state may not be written to target, and what would settle that. It is pure.
func doubts(unsaved journal.Unsaved, target backend.Target, both comparison, confirmed Confirmation) (needs *Confirmation, why reasons) {
	origin, current := unsaved.Origin, both.theirs.Revision
	needs = &Confirmation{To: confirmed.To, Serial: &current.Serial}
	if confirmed.To == "" && (!unsaved.Sure || !backend.SurelySame(origin.Target, target)) {
		needs.To, why = target.Name, because("nothing on record shows that it belongs to "+target.Name, "")
		if unsaved.Sure {
			why = because("its run used "+origin.Target.Name+", and with these settings "+target.Name+" may be another state", "")
		}
		isAnother := current.Lineage != both.ours.Lineage && (current.Lineage != "" || unsaved.Sure && origin.Target.Lineage != "")
		if origin.HasMovedTo(target) {
			why = because("the state has moved from "+origin.Target.Name+" to "+target.Name, "")
		} else if isAnother {
			return nil, append(why, reason{fact: "the backend has a state of another lineage, or none"})
		}
	}
	switch {
	case len(both.differences) == 0:
	case confirmed.Serial != nil && *confirmed.Serial != current.Serial:
		why = append(why, reason{fact: fmt.Sprintf("%s is at serial %d now, not %d", target.Name, current.Serial, *confirmed.Serial)})
	case confirmed.Serial != nil:
	case !unsaved.Sure || origin.Base == nil:
		why = append(why, reason{fact: "what the backend had when the run began is not on record"})
	case origin.Base.Lineage != "" && origin.Base.Lineage != current.Lineage:
		why = append(why, reason{fact: target.Name + " has another lineage than when the run began"})
	case *origin.Base != current:
		// Serials alone would not show it: each failed save has raised that of the unsaved state.
		why = append(why, reason{fact: fmt.Sprintf("%s has been written since the run began at serial %d, and is at serial %d",
			target.Name, origin.Base.Serial, current.Serial)})
	}
	if why != nil {
		why[len(why)-1].remedy = "if a person agrees, pass PushReport.Needs"
	}
	return needs, why
}

// write pushes the unsaved state as the successor of the one that it was compared with.
func (c *call) write(ctx context.Context, at site, both comparison) error {
	successor, err := statefile.Successor(both.ours.data, both.theirs.Revision)
	if err != nil {
		return fmt.Errorf("statelock: %w", err)
	}
	var output *execx.Capture
	err = c.run(ctx, func() (*launch, error) {
		push, err := commandLaunch(func() *exec.Cmd {
			cmd := at.command("state push", "-")
			output = execx.NewCapture(0)
			cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(successor), output, output
			return cmd
		}, plainStarter(c.opts.Exec))
		if err == nil {
			push.hasOwnStdin = true
		}
		return push, err
	})
	if errors.As(err, new(*exec.ExitError)) && !errors.As(err, new(*Error)) {
		return &Error{Output: output.String(), Err: err, why: because(`"state push" failed: `+err.Error(), "")}
	} else if err != nil {
		return err
	}
	after, err := c.pull(ctx, at)
	if err == nil && after.Serial <= both.theirs.Serial {
		return &Error{Output: output.String(), why: because(`"state push" succeeded, but the backend still has its old state`, "")}
	}
	return err
}
