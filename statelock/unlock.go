package statelock

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/internal/cmdutil"
	"github.com/procsafe/procsafe/statelock/internal/backend"
	"github.com/procsafe/procsafe/statelock/internal/journal"
	"github.com/procsafe/procsafe/statelock/internal/tooltext"
)

// probeAddress names no resource, so that "state rm -dry-run" only takes the lock.
const probeAddress = "procsafe_probe.none"

// Unlock releases the lock with lock.ID and no other, under the policy, the checks
// and the audit of [Guard.Run]. It is for a caller that has met the lock
// elsewhere, as a controller has in a runner's report.
//
// With Options.Unlock it starts no tool, and ws may be zero. Pass all that is known
// of the lock: without Who and Created nothing proves that its holder is gone.
//
// Otherwise it needs Options.Tool, and a ws that is initialised for the state. A lock that a run
// was refused for is released in that run's workspace and, if ws leads elsewhere, from its directory. As
// force-unlock does not check the ID on every backend, Unlock then looks at the
// lock before and after, with a dry run of "state rm" that changes nothing. If
// the state is free or has another lock, the error matches [ErrNotHeld].
//
// A lock that stays gives [ErrLocked]. An unsaved state does not stop Unlock.
func (g *Guard) Unlock(ctx context.Context, state string, lock Info, ws Workspace) (Report, error) {
	c, err := g.newCall(ctx, state)
	switch {
	case err != nil:
	case strings.TrimSpace(lock.ID) == "":
		err = errors.New("statelock: Unlock needs the lock's ID, which the lock error shows")
	case g.opts.Unlock == nil && g.opts.Tool == "":
		err = errors.New("statelock: Unlock cannot release a lock without Options.Tool or Options.Unlock")
	default:
		c.resolving = true
		err = (&unlocker{call: c, lock: lock}).unlock(ctx, ws)
		return c.report, err
	}
	return Report{Result: notStarted}, err
}

// An unlocker is one call of Unlock. It finds the state and the lock, and leaves the release to release.go.
type unlocker struct {
	*call
	lock     Info
	at       site
	recorded backend.Target // where a run was refused for this lock, or zero
}

func (u *unlocker) unlock(ctx context.Context, ws Workspace) (err error) {
	ctx, cancel := cmdutil.UntilClosed(ctx, u.opts.Exec.Kill)
	defer cancel()
	if u.at, err = u.siteOf(ws); err != nil {
		return err
	}
	seen, err := u.state.Sightings()
	if err != nil {
		return journalError(err)
	}
	wasRefused := seen.Lock.ID == u.lock.ID
	if wasRefused {
		u.recorded = seen.Target
	}
	if wasRefused && u.lock == (Info{ID: u.lock.ID}) { // the journal knows more of it than the caller
		u.lock = Info(seen.Lock)
	}
	if u.opts.Unlock != nil {
		return u.releaseUnseen(ctx)
	}
	// A wrapper's directory looks local, and says nothing about where its tool went.
	if wasRefused && u.recorded.Type != "local" {
		var found bool
		if u.at, found = u.at.find(u.recorded); !found {
			return wrongDirectory(u.nameOf(u.recorded))
		}
	}
	return u.releaseSeen(ctx)
}

// releaseSeen looks at the lock before and after its release. On some backends force-unlock frees whoever
// holds it, and on some it succeeds with no effect.
func (u *unlocker) releaseSeen(ctx context.Context) error {
	for {
		probe, err := u.probe(ctx, u.at)
		met := Info(probe.end.found.Lock)
		if probe.metLock && met.ID == u.lock.ID {
			if again, err := probe.recover(ctx); !again {
				return err
			}
			continue
		}
		if probe.metLock {
			probe.finish(ctx)
		}
		switch {
		case u.report.Unlocked:
			return nil
		case err != nil:
			return withVariablesHint(u.releaseBlind(ctx, err), u.recorded)
		case u.released != nil: // force-unlock has failed, and the lock is gone all the same
			u.report.Unlocked = true
			return nil
		case !probe.metLock:
			u.forgetRefusal(ctx, u.lock.ID)
			return &Error{kind: ErrNotHeld, why: because("it is not locked (" + u.at.target.Name + ")")}
		case probe.end.found.Freed && u.starts < maxStarts: // its holder let go before it could be named
		default:
			another := fmt.Sprintf("%s has lock %q of %q", u.at.target.Name, clip(met.ID), clip(met.Who))
			return &Error{Lock: met, kind: ErrNotHeld, why: because(another)}
		}
	}
}

// releaseBlind is for a directory in which force-unlock may work though the probe does not. That is
// safe where force-unlock checks the ID itself.
func (u *unlocker) releaseBlind(ctx context.Context, probeErr error) error {
	checksID := slices.Contains(atomicBackends, u.at.backend.Type) || u.at.backend.Type == "s3"
	probeRan := errors.As(probeErr, new(*exec.ExitError)) && ctx.Err() == nil
	if checksID && probeRan && u.released == nil {
		return u.releaseUnseen(ctx)
	}
	return probeErr
}

// releaseUnseen leaves it to the release itself to check that the lock is still there.
func (u *unlocker) releaseUnseen(ctx context.Context) error {
	r, err := u.recoveryOf(ctx, u.lock, u.at)
	if err != nil {
		return u.notStarted(ctx, err)
	}
	defer r.ledger.Close()
	u.report.Lock = u.lock
	_, err = r.settle(ctx)
	return err
}

// probe takes the state lock and gives it back. With no error, the state is free or the attempt has met a lock.
func (c *call) probe(ctx context.Context, at site) (*attempt, error) {
	output := execx.NewCapture(0)
	newCmd := func() *exec.Cmd {
		cmd := at.command("state rm", "-dry-run", "-lock=true", probeAddress)
		cmd.Stdout, cmd.Stderr = output, output
		return cmd
	}
	start := func(ctx context.Context, newCmd func() *exec.Cmd) (execx.Result, error) {
		// "state rm" does not unlock when it is interrupted, so it gets a moment to finish.
		finishing, cancel := outlasting(ctx, ownGrace)
		defer cancel()
		return execx.Run(finishing, newCmd(), c.own.options(releaseTimeout))
	}
	a, err := c.try(ctx, job{purpose: lockProbe, newCmd: newCmd, start: start})
	// Having got the lock, it fails for want of a state or of the resource.
	if err == nil || a.metLock || a.end.result.ExitCode == 1 && tooltext.FoundNothing(output.String()) {
		return a, nil
	}
	why := because("the tool could not look at the lock: " + err.Error())
	return a, &Error{Output: output.String(), Err: err, why: why}
}

// recoveryOf is for a lock that no start of this call has met. The caller closes its ledger.
func (c *call) recoveryOf(ctx context.Context, lock Info, at site) (r recovery, err error) {
	a := &attempt{call: c, launch: &launch{site: at}, record: journal.Run{Started: time.Now(), Place: at.backend.Place()}}
	r = recovery{call: c, attempt: a, lock: lock, seenBefore: true, secondHand: true}
	if r.ledger, err = c.state.LockForRecovery(ctx); err == nil {
		a.lastRelease = r.ledger.Release
	}
	return r, err
}

// forgetRefusal may fail, and the lock then shows in [Guard.States] until the state's next run.
func (c *call) forgetRefusal(ctx context.Context, id string) {
	_ = c.state.WithLedger(ctx, func(ledger *journal.Ledger) error {
		ledger.ForgetRefusal(id)
		return nil
	})
}

// unlockByHand runs the caller's own force-unlock. As with the plain tool nothing stops it, but it is
// audited, and a holder that is seen to run is pointed out first.
func (a *attempt) unlockByHand(ctx context.Context) error {
	c, lock := a.call, Info{ID: strings.Join(a.inv.Operands(), " ")}
	if seen, _ := c.state.Sightings(); seen.Lock.ID == lock.ID { // without them, any live run counts
		lock = Info(seen.Lock)
	}
	// The ledger may be held by a recovery that hangs, and this command is how people get out of that.
	waiting, cancel := context.WithTimeout(ctx, finishTimeout)
	defer cancel()
	r, err := c.recoveryOf(waiting, lock, a.site)
	j := judgement{source: "the journal could not be asked"}
	c.opts.Policy = Policy{} // none applies, and Options.Liveness is not asked
	if err == nil {
		r.ledger.Sweep(ctx, time.Time{}, 0)
		j = r.gather(ctx).weigh()
		r.ledger.NoteRelease()
		err = r.ledger.Save()
		r.ledger.Close()
	}
	j.unlock, j.why = true, because("force-unlock was run by hand")
	if j.evidence.Holder == Alive {
		c.opts.Logger.WarnContext(ctx, "the holder of this lock may be alive: "+j.source)
	}
	err = errors.Join(err, r.audit(ctx, EventDecision, j))

	a.end = a.run(ctx, nil, nil)
	c.report.Result = a.end.result
	event := EventReleaseFailed
	if a.end.err == nil {
		event = EventReleased
		recording, cancel := context.WithTimeout(context.WithoutCancel(ctx), finishTimeout)
		defer cancel()
		c.forgetRefusal(recording, lock.ID)
	}
	if err = errors.Join(err, r.audit(ctx, event, j)); err != nil {
		c.opts.Logger.WarnContext(ctx, "could not journal a force-unlock", "state", c.key, "error", err)
	}
	return a.end.err
}
