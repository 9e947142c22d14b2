package statelock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/procsafe/procsafe/lockfile"
	"github.com/procsafe/procsafe/statelock/internal/backend"
	"github.com/procsafe/procsafe/statelock/internal/journal"
)

// lateBookkeeping bounds the wait for the journal once the context has ended.
const lateBookkeeping = 2 * time.Second

// An attempt is a launch with its place in the journal.
type attempt struct {
	*launch
	ending
	record journal.Run
	slot   *lockfile.Lock

	// How things stood when it began.
	release     string    // the ledger's mark of the last release
	endedBefore []string  // the runs that were over
	busySince   time.Time // the earliest start of one that was not, or zero
}

// try starts the tool once, and reports whether to start it again.
func (c *call) try(ctx context.Context, prepare func() (*launch, error)) (again bool, err error) {
	if err := ctx.Err(); err != nil {
		return false, c.stopped(err)
	}
	// Before prepare, which may clean the directory.
	if err := c.checkUnsaved(ctx, c.state.Rescue(ctx, ""), nil); err != nil {
		return false, err
	}
	a := &attempt{}
	if a.launch, err = prepare(); err != nil {
		return false, err
	}
	a.tool = cmp.Or(a.tool, c.opts.Tool)
	if err := c.begin(ctx, a); err != nil {
		return false, err
	}
	defer func() { _ = a.slot.Release() }() // for a panic, or a journal that cannot be reached
	c.looks++
	c.execute(ctx, a)
	c.report.Result, c.report.ReleaseFailed = a.result, a.found.ReleaseFailed
	if a.found.ReleaseFailed {
		c.opts.Logger.WarnContext(ctx, "the run could not release its state lock", "state", c.key)
	}

	rescueErr := c.rescue(ctx, a)
	if rescueErr == nil && a.byItself() && a.lockFailed() {
		return c.recover(ctx, a)
	}
	if a.lockFailed() && !c.report.Unlocked {
		c.report.Lock = Info(a.found.Lock)
	}
	c.finish(ctx, a, rescueErr != nil)
	if a.succeeded(a.launch) && rescueErr == nil && !a.found.SaveFailed {
		return false, a.err
	}
	if err := c.checkUnsaved(ctx, rescueErr, a.err); err != nil {
		return false, err
	}
	return false, a.err
}

// stopped reports a context that ended while the tool was not running.
func (c *call) stopped(err error) error {
	c.report.Result.TimedOut = errors.Is(err, context.DeadlineExceeded)
	c.report.Result.Canceled = !c.report.Result.TimedOut
	return fmt.Errorf("statelock: %w", err)
}

// begin makes the run's record durable.
func (c *call) begin(ctx context.Context, a *attempt) error {
	a.record = journal.Run{
		Who: a.who(), Command: a.command(), NoLock: !a.inv.Bool("lock", true), Dir: a.inv.Dir, Inherited: a.inherits,
	}
	if a.record.Command != "init" { // which may change it
		a.record.Place = backend.Of(a.inv).Place
	}
	ledger, err := c.state.Lock(ctx, false)
	if err != nil && ctx.Err() != nil {
		return c.stopped(err)
	} else if err != nil {
		return journalError(err)
	}
	defer ledger.Close()
	ledger.Sweep(ctx, time.Time{}, 0)
	if err := c.checkUnsaved(ctx, ledger.Rescue(ctx, a.inv.Dir), nil); err != nil {
		return err
	}
	a.survey(ledger)
	if a.slot, err = ledger.Start(ctx, &a.record); err != nil && ctx.Err() != nil {
		return c.stopped(err)
	} else if err != nil {
		return journalError(err)
	}
	return nil
}

// survey notes who may hold the state lock now, and free it during the attempt.
func (a *attempt) survey(ledger *journal.Ledger) {
	a.release = ledger.Release
	noteBusy := func(started time.Time) {
		if a.busySince.IsZero() || started.Before(a.busySince) {
			a.busySince = started
		}
	}
	for _, run := range ledger.Runs {
		if run.Live() {
			noteBusy(run.Started)
		}
		if run.Over() {
			a.endedBefore = append(a.endedBefore, run.ID)
		}
	}
	// Only an ended run can be mistaken for the holder, so the usual path
	// spares the scan.
	if len(a.endedBefore) > 0 {
		users, _ := backend.Users(a.inv, a.tool)
		for _, user := range users {
			noteBusy(user.Started)
		}
	}
}

// execute runs the tool, and meanwhile keeps its record fresh.
func (c *call) execute(ctx context.Context, a *attempt) {
	beating, stop := context.WithCancel(context.WithoutCancel(ctx))
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		c.beat(beating, a.record, journal.Heartbeat)
	}()
	defer func() {
		stop()
		<-stopped
		a.record.Seen = time.Now().UTC()
	}()
	a.ending = a.run(ctx, a.slot.File())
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
		if ledger, err := c.state.Lock(ctx, false); err == nil {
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
	ledger, err := c.state.Lock(ctx, false)
	if err != nil && ctx.Err() != nil {
		late, cancel := context.WithTimeout(context.WithoutCancel(ctx), lateBookkeeping)
		defer cancel()
		ledger, err = c.state.Lock(late, false)
	}
	if err == nil {
		defer ledger.Close()
		a.recordEnd(ledger, keepRecord)
		err = ledger.Save()
	}
	if err != nil {
		c.opts.Logger.WarnContext(ctx, "could not journal the end of a run", "state", c.key, "error", err)
	}
}

// recordEnd updates the ledger and gives up the slot.
func (a *attempt) recordEnd(ledger *journal.Ledger, keepRecord bool) {
	outcome, mayHoldLock := a.outcome(a.launch, a.record)
	if a.record.Outcome = outcome; mayHoldLock || keepRecord {
		ledger.Update(a.record)
	} else {
		ledger.Forget(a.record.ID)
	}
	if a.gotLock(a.launch, a.record) {
		ledger.Forget(superseded(ledger.Runs, a.endedBefore, a.record.Place)...)
	}
	_ = a.slot.Release() // a replaced file is found by the next sweep
}
