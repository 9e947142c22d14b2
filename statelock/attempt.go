package statelock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/procsafe/procsafe/internal/alive"
	"github.com/procsafe/procsafe/statelock/internal/backend"
	"github.com/procsafe/procsafe/statelock/internal/journal"
)

// An attempt is one start of the tool.
type attempt struct {
	launch  *launch
	backend backend.Backend // whose lock it asks for
	record  journal.Run
	hold    *alive.Hold
	end     ending

	// How things stood when it began.
	lastRelease string      // the ledger's Release
	endedBefore []string    // the runs that were over
	running     []time.Time // the start of each run or process that was not
}

// try starts the tool once, and reports whether to start it again.
func (c *call) try(ctx context.Context, prepare func() (*launch, error)) (again bool, err error) {
	if err := ctx.Err(); err != nil {
		return false, c.notStarted(ctx, err)
	}
	// Before prepare, which may clean the directory.
	if err := c.checkUnsaved(ctx, c.state.Rescue(ctx), nil); err != nil {
		return false, err
	}
	a := &attempt{}
	if a.launch, err = prepare(); err != nil {
		return false, err
	}
	defer a.launch.abandon()
	a.launch.tool = cmp.Or(a.launch.tool, c.opts.Tool)
	if err := c.begin(ctx, a); err != nil {
		return false, err
	}
	defer a.releaseHold() // for a panic, or a journal that cannot be reached
	c.starts++
	c.readsOnce = !a.launch.isProbe && a.launch.inv.ReadsOnce()
	c.execute(ctx, a)
	c.report.Result, c.report.ReleaseFailed = a.end.result, a.end.found.ReleaseFailed
	if a.end.found.ReleaseFailed {
		c.opts.Logger.WarnContext(ctx, "the run could not release its state lock", "state", c.key)
	}

	// Before the caller can clean the directory.
	rescueErr := c.state.RescueAfter(ctx, a.record, a.end.found.SaveFailed && a.end.err != nil)
	if rescueErr == nil && a.end.byItself() && a.end.lockFailed() && a.end.found.Held {
		if !a.end.found.Freed || c.foundFreed {
			return c.recover(ctx, a)
		}
		c.opts.Logger.InfoContext(ctx, "the state lock was freed just now; starting again", "state", c.key)
		c.finish(ctx, a, false)
		c.foundFreed = true
		return true, nil
	}
	if a.end.lockFailed() && !c.report.Unlocked {
		c.report.Lock = Info(a.end.found.Lock)
	}
	c.finish(ctx, a, rescueErr != nil)
	if a.end.succeeded(a.launch) && rescueErr == nil && !a.end.found.SaveFailed {
		return false, a.end.err
	}
	return false, cmp.Or(c.checkUnsaved(ctx, rescueErr, a.end.err), a.end.err)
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

// begin makes the run's record durable.
func (c *call) begin(ctx context.Context, a *attempt) (err error) {
	if a.backend, err = backend.Target(a.launch.inv); err != nil && !IsUnknownState(c.key) {
		return fmt.Errorf("statelock: finding the command's backend: %w", err)
	}
	a.record = journal.Run{
		Who: a.launch.who(), Command: a.launch.command(), NoLock: !a.launch.inv.Bool("lock", true), Dir: a.launch.inv.Dir, Inherited: a.launch.inherits,
	}
	if a.record.Command != "init" { // which may change it
		a.record.Place = a.backend.Place()
	}
	ledger, err := c.state.Lock(ctx)
	if err != nil {
		return c.notStarted(ctx, err)
	}
	defer ledger.Close()
	ledger.Sweep(ctx, time.Time{}, 0)
	ledger.Introduce()
	if err := c.checkUnsaved(ctx, ledger.Rescue(ctx), nil); err != nil {
		return err
	}
	if err := c.state.RescueStray(ctx, a.record.Dir); err != nil {
		return journalError(err)
	}
	a.noteRunning(ledger)
	if a.hold, err = ledger.Start(ctx, &a.record); err != nil {
		return c.notStarted(ctx, err)
	}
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
		processes, _, err := a.backend.Processes(a.launch.tool)
		if err != nil {
			a.running = append(a.running, time.Time{}) // anyone may be
		}
		for _, process := range processes {
			a.running = append(a.running, process.Started)
		}
	}
}

// execute runs the tool, and meanwhile keeps its record fresh.
func (c *call) execute(ctx context.Context, a *attempt) {
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	var heartbeat sync.WaitGroup
	heartbeat.Go(func() { c.beat(running, a.record, journal.Heartbeat) })
	defer func() {
		stop()
		heartbeat.Wait()
		a.record.Seen = time.Now().UTC()
	}()
	a.end = a.launch.run(ctx, a.hold)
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

// finish records the end of a run that needs no recovery. If it cannot, the run
// looks killed to later ones, which is no reason to fail it.
func (c *call) finish(ctx context.Context, a *attempt, keepRecord bool) {
	// The end is worth a short wait even if the caller has given up.
	waiting, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(finishTimeout, cancel) })()
	ledger, err := c.state.Lock(waiting)
	if err == nil {
		defer ledger.Close()
		a.recordEnd(ledger, keepRecord)
		err = ledger.Save()
	}
	if err != nil {
		c.opts.Logger.WarnContext(ctx, "could not journal the end of a run", "state", c.key, "error", err)
	}
}

// recordEnd updates the ledger and gives up the run's file lock.
func (a *attempt) recordEnd(ledger *journal.Ledger, keepRecord bool) {
	outcome, mayHoldLock := a.end.outcome(a.launch, a.record)
	if a.record.Outcome = outcome; mayHoldLock || keepRecord {
		ledger.Update(a.record)
	} else {
		ledger.Forget(a.record.ID)
	}
	gotLock := a.end.gotLock(a.launch, a.record)
	if gotLock {
		ledger.Retire(a.endedBefore, a.record.Place)
	}
	ledger.Note(func(status *journal.Status) {
		run := a.record
		if !a.launch.isProbe {
			status.LastRun = &journal.LastRun{
				Tool: a.launch.tool, Command: run.Command, Dir: run.Dir, Who: run.Who[0],
				Started: run.Started, Ended: run.Seen, ExitCode: a.end.result.ExitCode,
			}
		}
		if gotLock || a.launch.isProbe && a.end.succeeded(a.launch) {
			status.Refused = nil
		}
	})
	a.releaseHold()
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
