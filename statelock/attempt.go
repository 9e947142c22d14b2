package statelock

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/procsafe/procsafe/statelock/internal/pace"
	"github.com/procsafe/procsafe/statelock/internal/shared"

	"github.com/procsafe/procsafe/internal/alive"
	"github.com/procsafe/procsafe/statelock/internal/backend"
	"github.com/procsafe/procsafe/statelock/internal/journal"
	"github.com/procsafe/procsafe/statelock/internal/statefile"
)

// An attempt is one start of the tool.
type attempt struct {
	*launch
	call   *call
	record journal.Run
	hold   *alive.Hold
	signs  *holding
	end    ending
	// rescueErr says why its errored.tfstate is not yet copied. Its record then stays, for the next search.
	rescueErr error

	// metLock means that it has done nothing, since another holder had the state lock. It then stays
	// on record until [attempt.recover] or [attempt.finish]: an empty ledger forgets that someone has
	// released the lock meanwhile.
	metLock bool

	// before returns what the backend had before the start, or nil if that is not known. The first
	// call may start the tool to ask.
	before func() *statefile.State

	presence *shared.Presence // in the Store, or nil
	remains  *journal.Run     // its record once it has ended, if it may hold the lock

	killed    *killedCheck
	blocks    []string // what [call.possibleBlocks] gave before it was checked, if it may wait
	overtaken error    // the block that arose while it waited for the lock, and that stopped it

	isOverdue atomic.Bool // it could not keep its record in the Store fresh, and was killed for that

	// How things stood when it began.
	lastRelease string      // the ledger's Release
	endedBefore []string    // the runs that were over
	running     []time.Time // the start of each run or process that was not
}

// conclude journals the end of the attempt, and returns its error.
func (a *attempt) conclude(ctx context.Context) error {
	c, end := a.call, a.end
	c.report.Result, c.report.ReleaseFailed = end.result, end.found.ReleaseFailed
	if end.found.ReleaseFailed {
		c.opts.Logger.WarnContext(ctx, "the run could not release its state lock", "state", c.key)
	}
	claim := end.claim(a.launch)
	a.rescueErr = c.state.RescueAfter(ctx, a.record, claim) // before the caller can clean the directory
	foundAHolder := end.byItself() && end.lockFailed() && end.found.Held
	if a.metLock = foundAHolder && a.overtaken == nil && a.rescueErr == nil; a.metLock {
		return end.err
	}
	a.finish(ctx)
	if end.lockFailed() && !c.report.Unlocked {
		c.report.Lock = Info(end.found.Lock)
	}
	if claim == journal.Succeeded && a.rescueErr == nil {
		return end.err
	}
	return cmp.Or(c.checkUnsaved(ctx, a, a.rescueErr, end.err), end.err)
}

// begin makes the run's record durable, unless an unsaved state blocks the run.
func (a *attempt) begin(ctx context.Context) error {
	a.record = journal.Run{
		Who: a.who(), Command: a.subcommand(), NoLock: !a.inv.Bool("lock", true), Dir: a.inv.Dir,
		Inherited: a.first != nil && alive.Supported,
	}
	if a.record.Command != "init" { // which may change it
		a.record.Place = a.backend.Place()
	}
	facts := journal.Facts{Origin: journal.Origin{Target: a.target, Tool: a.tool}}
	if a.record.Command == "apply" || a.record.Command == "destroy" {
		if state := a.before(); state != nil {
			facts.StartFrom(state)
		}
	}
	ledger, err := a.call.state.Lock(ctx)
	if err != nil {
		return a.call.notStarted(ctx, err)
	}
	defer ledger.Close()
	ledger.Sweep(ctx, time.Time{}, 0)
	ledger.Introduce()
	ledger.See(func(seen *journal.Sightings) { seen.Name = a.call.nameOf(a.target) })
	if err := a.call.checkUnsaved(ctx, a, ledger.Rescue(ctx), nil); err != nil {
		return err
	}
	if err := a.call.state.RescueStray(ctx, a.record.Dir); err != nil {
		return journalError(err)
	}
	a.noteRunning(ledger)
	if a.hold, err = ledger.Start(ctx, &a.record); err != nil {
		return a.call.notStarted(ctx, err)
	}
	file, err := ledger.OpenFacts(a.record.ID, facts)
	if err != nil {
		ledger.Forget(a.record.ID)
		return a.call.notStarted(ctx, errors.Join(err, ledger.Save(), a.hold.Release()))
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
func (a *attempt) execute(ctx context.Context) {
	a.call.starts++
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	var beside sync.WaitGroup
	defer func() {
		stop()
		a.record.Facts = a.signs.end()
		beside.Wait()
		a.record.Seen = time.Now().UTC()
	}()
	record := a.record
	beside.Go(func() { a.call.beat(running, record, journal.Heartbeat) })
	toolCtx, stopTool := context.WithCancel(ctx)
	defer stopTool()
	a.startRecording(ctx)
	defer a.stopRecording(ctx)
	if a.mayWait() {
		w := &waiter{attempt: a, ended: running.Done(), stopTool: stopTool}
		beside.Go(func() { w.attend(ctx) })
	}
	if a.presence != nil {
		beside.Go(func() {
			select {
			case <-a.signs.got:
			case <-running.Done():
			}
			if a.signs.held.Load() && !a.call.store.hangs.Load() {
				a.retireOthers(context.WithoutCancel(ctx))
			}
		})
	}
	if a.end = a.run(toolCtx, a.hold, a.signs); a.end.found.ReleaseFailed {
		a.signs.note()
	}
}

// beat moves the time up to which the run can have asked for the lock. If its runner dies, a lock that is
// much younger than the last beat is then not taken for its own.
func (c *call) beat(ctx context.Context, record journal.Run, interval time.Duration) {
	for pace.Sleep(ctx, interval) {
		// A missed beat only narrows what the record can prove.
		_ = c.state.WithLedger(ctx, func(ledger *journal.Ledger) error {
			record.Seen = time.Now().UTC()
			ledger.Update(record)
			return ledger.Save()
		})
	}
}

// finish records the end of a run. If it cannot, the run looks killed to later ones, which is no reason
// to fail it.
func (a *attempt) finish(ctx context.Context) {
	// The end is worth a short wait even if the caller has given up.
	waiting, cancel := outlasting(ctx, finishTimeout)
	defer cancel()
	defer a.releaseHold() // for a journal that cannot be reached
	err := a.call.state.WithLedger(waiting, func(ledger *journal.Ledger) error {
		a.recordEnd(ledger)
		if ledger.Find(a.record.ID) != nil && a.presence != nil {
			ledger.Sweep(waiting, time.Time{}, 0) // other runners cannot see that its processes have ended
			a.remains = ledger.Find(a.record.ID)
		}
		return ledger.Save()
	})
	if err != nil {
		a.call.opts.Logger.WarnContext(ctx, "could not journal the end of a run", "state", a.call.key, "error", err)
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
func (a *attempt) recordEnd(ledger *journal.Ledger) {
	outcome, mayHoldLock := a.end.outcome(a.launch, a.record)
	if a.record.Outcome = outcome; mayHoldLock || a.rescueErr != nil {
		ledger.Update(a.record)
	} else {
		ledger.Forget(a.record.ID)
	}
	gotLock := a.end.gotLock(a.launch, a.record)
	if gotLock {
		ledger.Retire(a.endedBefore, a.call.retiredBy(a.record.Facts.Target, a.record.Place))
	}
	ledger.Note(func(status *journal.Status) {
		run := a.record
		if a.purpose != lockProbe {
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
