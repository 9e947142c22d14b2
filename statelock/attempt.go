package statelock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/procsafe/procsafe/internal/alive"
	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/statelock/internal/backend"
	"github.com/procsafe/procsafe/statelock/internal/journal"
	"github.com/procsafe/procsafe/statelock/internal/statefile"
)

// An attempt is one start of the tool.
type attempt struct {
	*launch
	record journal.Run
	hold   *alive.Hold
	signs  *holding
	end    ending

	// metLock means that it has done nothing, since another holder had the state lock. It then stays
	// on record until [call.recover] or [call.finish]: an empty ledger forgets that someone has
	// released the lock meanwhile.
	metLock bool

	// before returns what the backend had before the start, or nil if that is not known. The first
	// call may start the tool to ask.
	before func() *statefile.State

	suspenses []suspense // the killed applies that it runs in spite of
	blocks    []string   // what [call.possibleBlocks] gave before it was checked, if it may wait
	overtaken error      // the block that arose while it waited for the lock, and that stopped it

	// How things stood when it began.
	lastRelease string      // the ledger's Release
	endedBefore []string    // the runs that were over
	running     []time.Time // the start of each run or process that was not
}

// try starts the tool once, and journals that. The attempt is never nil.
func (c *call) try(ctx context.Context, prepare func() (*launch, error)) (a *attempt, err error) {
	a = &attempt{}
	if err := ctx.Err(); err != nil {
		return a, c.notStarted(ctx, err)
	}
	_ = c.state.Rescue(ctx) // before prepare, which may clean the directory; begin reports a failure
	if a.launch, err = prepare(); err != nil {
		return a, err
	}
	defer a.abandon()
	a.tool = cmp.Or(a.tool, c.opts.Tool)
	if err := a.readBackend(); err != nil && !IsUnknownState(c.key) {
		return a, fmt.Errorf("statelock: finding the command's backend: %w", err)
	}
	if a.inv.Subcommand == "force-unlock" {
		return a, c.unlockByHand(ctx, a)
	}
	a.before = sync.OnceValue(func() *statefile.State { return c.readState(ctx, a.site) })
	if a.mayWait() {
		a.blocks = c.possibleBlocks(ctx)
	}
	pushed, err := c.vetPush(ctx, a)
	if err == nil {
		err = c.checkKilled(ctx, a)
	}
	if err == nil {
		err = c.begin(ctx, a)
	}
	if err != nil {
		return a, c.withoutFallback(err)
	}
	defer func() {
		if !a.metLock {
			a.releaseHold() // for a panic
		}
	}()
	noteMigration := c.watchMigration(ctx, a)
	c.execute(ctx, a)
	noteMigration()
	if err := cmp.Or(a.overtaken, c.conclude(ctx, a)); err != nil {
		return a, err
	}
	if pushed != nil {
		return a, c.lift(ctx, *pushed, `was pushed by "state push"`)
	}
	c.settleKilled(ctx, a)
	return a, nil
}

// readState returns nil where the tool cannot tell. It will then say what is wrong itself.
func (c *call) readState(ctx context.Context, at site) *statefile.State {
	if at.backend.Planned != nil {
		return at.backend.Planned
	}
	if path := at.backend.LocalFile(); path != "" {
		data, err := disk.ReadFile(path)
		state, parseErr := statefile.Parse(data)
		if err != nil || parseErr != nil && len(data) > 0 {
			return nil
		}
		return &state
	}
	// An apply whose saved plan is missing will fail, and a pull can create a workspace.
	lacksPlan := at.inv.Subcommand == "apply" && len(at.inv.Operands()) > 0
	if at.tool == "" || lacksPlan || !at.target.IsKnown() || at.backend.Type == "remote" || at.backend.Type == "cloud" {
		return nil // those two save each state themselves
	}
	pulled, err := c.pull(ctx, at)
	if err != nil {
		return nil
	}
	return &pulled.State
}

// conclude journals the end of the attempt, and returns its error.
func (c *call) conclude(ctx context.Context, a *attempt) error {
	end := a.end
	c.report.Result, c.report.ReleaseFailed = end.result, end.found.ReleaseFailed
	if end.found.ReleaseFailed {
		c.opts.Logger.WarnContext(ctx, "the run could not release its state lock", "state", c.key)
	}
	claim := end.claim(a.launch)
	rescueErr := c.state.RescueAfter(ctx, a.record, claim) // before the caller can clean the directory
	if a.metLock = a.overtaken == nil && rescueErr == nil && end.byItself() && end.lockFailed() && end.found.Held; a.metLock {
		return end.err
	}
	c.finish(ctx, a, rescueErr != nil)
	if end.lockFailed() && !c.report.Unlocked {
		c.report.Lock = Info(end.found.Lock)
	}
	if claim == journal.Succeeded && rescueErr == nil {
		return end.err
	}
	return cmp.Or(c.checkUnsaved(ctx, a, rescueErr, end.err), end.err)
}

// notStarted explains why the tool was not started: ctx ended, or the journal failed.
func (c *call) notStarted(ctx context.Context, err error) error {
	if ctx.Err() == nil {
		return journalError(err)
	}
	c.report.Result.TimedOut = errors.Is(ctx.Err(), context.DeadlineExceeded)
	c.report.Result.Canceled = !c.report.Result.TimedOut
	return fmt.Errorf("statelock: %w", err)
}

// begin makes the run's record durable, unless an unsaved state blocks the run.
func (c *call) begin(ctx context.Context, a *attempt) error {
	a.record = journal.Run{Who: a.who(), Command: a.subcommand(), NoLock: !a.inv.Bool("lock", true), Dir: a.inv.Dir, Inherited: a.inherits}
	if a.record.Command != "init" { // which may change it
		a.record.Place = a.backend.Place()
	}
	facts := journal.Facts{Origin: journal.Origin{Target: a.target, Tool: a.tool}}
	if a.record.Command == "apply" || a.record.Command == "destroy" {
		if state := a.before(); state != nil {
			facts.StartFrom(state)
		}
	}
	ledger, err := c.state.Lock(ctx)
	if err != nil {
		return c.notStarted(ctx, err)
	}
	defer ledger.Close()
	ledger.Sweep(ctx, time.Time{}, 0)
	ledger.Introduce()
	ledger.See(func(seen *journal.Sightings) { seen.Name = c.nameOf(a.target) })
	if err := c.checkUnsaved(ctx, a, ledger.Rescue(ctx), nil); err != nil {
		return err
	}
	if err := c.state.RescueStray(ctx, a.record.Dir); err != nil {
		return journalError(err)
	}
	a.noteRunning(ledger)
	if a.hold, err = ledger.Start(ctx, &a.record); err != nil {
		return c.notStarted(ctx, err)
	}
	file, err := ledger.OpenFacts(a.record.ID, facts)
	if err != nil {
		ledger.Forget(a.record.ID)
		return c.notStarted(ctx, errors.Join(err, ledger.Save(), a.hold.Release()))
	}
	a.signs = newHolding(a.launch, file, facts)
	return nil
}

// noteRunning notes who may hold the state lock now, and free it during the attempt.
func (a *attempt) noteRunning(ledger *journal.Ledger) {
	a.lastRelease, a.endedBefore = ledger.Release, ledger.Over()
	for _, run := range ledger.Runs {
		if run.Live() {
			a.running = append(a.running, run.Started)
		}
	}
	// Only an ended run can be mistaken for the holder, so the usual path
	// spares the scan.
	if len(a.endedBefore) > 0 {
		processes, _, err := a.backend.Processes(a.tool)
		if err != nil {
			a.running = append(a.running, time.Time{}) // anyone may be
		}
		for _, process := range processes {
			a.running = append(a.running, process.Started)
		}
	}
}

// execute runs the tool. Meanwhile it keeps the record fresh, and looks at a lock that the tool waits for.
func (c *call) execute(ctx context.Context, a *attempt) {
	c.starts++
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	var beside sync.WaitGroup
	defer func() {
		stop()
		a.record.Facts = a.signs.end()
		beside.Wait()
		a.record.Seen = time.Now().UTC()
	}()
	record := a.record
	beside.Go(func() { c.beat(running, record, journal.Heartbeat) })
	toolCtx, stopTool := context.WithCancel(ctx)
	defer stopTool()
	c.startRecording(ctx, a)
	defer c.stopRecording(ctx, a)
	if a.mayWait() {
		beside.Go(func() { c.attendWait(ctx, running.Done(), a, stopTool) })
	}
	if a.end = a.run(toolCtx, a.hold, a.signs); a.end.found.ReleaseFailed {
		a.signs.note()
	}
}

func (c *call) beat(ctx context.Context, record journal.Run, interval time.Duration) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		// A missed beat only narrows what the record can prove.
		if ledger, err := c.state.Lock(ctx); err == nil {
			record.Seen = time.Now().UTC()
			ledger.Update(record)
			_ = ledger.Save()
			ledger.Close()
		}
	}
}

// finish records the end of a run. If it cannot, the run
// looks killed to later ones, which is no reason to fail it.
func (c *call) finish(ctx context.Context, a *attempt, keepRecord bool) {
	// The end is worth a short wait even if the caller has given up.
	waiting, cancel := outlasting(ctx, finishTimeout)
	defer cancel()
	defer a.releaseHold() // for a journal that cannot be reached
	ledger, err := c.state.Lock(waiting)
	if err == nil {
		defer ledger.Close()
		c.recordEnd(ledger, a, keepRecord)
		err = ledger.Save()
	}
	if err != nil {
		c.opts.Logger.WarnContext(ctx, "could not journal the end of a run", "state", c.key, "error", err)
	}
}

// outlasting returns a context that ends so long after ctx.
func outlasting(ctx context.Context, by time.Duration) (context.Context, context.CancelFunc) {
	later, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(by, cancel) })
	return later, func() {
		stop()
		cancel()
	}
}

// recordEnd updates the ledger and gives up the run's file lock.
func (c *call) recordEnd(ledger *journal.Ledger, a *attempt, keepRecord bool) {
	outcome, mayHoldLock := a.end.outcome(a.launch, a.record)
	if a.record.Outcome = outcome; mayHoldLock || keepRecord {
		ledger.Update(a.record)
	} else {
		ledger.Forget(a.record.ID)
	}
	gotLock := a.end.gotLock(a.launch, a.record)
	if gotLock {
		ledger.Retire(a.endedBefore, c.retiredBy(a.record.Facts.Target, a.record.Place))
	}
	ledger.Note(func(status *journal.Status) {
		run := a.record
		if !a.isProbe {
			status.LastRun = &journal.LastRun{
				Tool: a.tool, Command: run.Command, Dir: run.Dir, Who: run.Who[0],
				Started: run.Started, Ended: run.Seen, ExitCode: a.end.result.ExitCode,
			}
		}
		if gotLock {
			status.Refused = nil
		}
	})
	a.releaseHold()
}

// retiredBy says which ended runs hold no lock, now that the one of target is known to be free.
func (c *call) retiredBy(target backend.Target, place string) func(journal.Run) bool {
	return func(run journal.Run) bool {
		return run.MayBeAt(place) && (run.Facts == nil || wasOn(run, target, isChosenKey(c.key)))
	}
}

// releaseHold gives up the run's file lock. It may be called again. A file that was
// replaced meanwhile is found by the next sweep.
func (a *attempt) releaseHold() {
	if a.end.leftOnlyDaemons(a.launch, a.record) {
		_ = a.hold.Revoke()
	} else {
		_ = a.hold.Release()
	}
}
