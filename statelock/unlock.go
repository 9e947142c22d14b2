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
	"github.com/procsafe/procsafe/statelock/internal/lockerr"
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
		err = c.unlock(ctx, lock, ws)
		return c.report, err
	}
	return Report{Result: notStarted}, err
}

func (c *call) unlock(ctx context.Context, lock Info, ws Workspace) error {
	ctx, cancel := cmdutil.UntilClosed(ctx, c.opts.Exec.Kill)
	defer cancel()
	at, err := c.siteOf(ws)
	if err != nil {
		return err
	}
	seen, err := c.state.Sightings()
	if err != nil {
		return journalError(err)
	}
	if seen.Lock.ID != lock.ID {
		seen = journal.Sightings{}
	} else if lock == (Info{ID: lock.ID}) {
		lock = Info(seen.Lock)
	}
	if c.opts.Unlock != nil {
		return c.unlockUnseen(ctx, lock, at)
	}
	if seen.Lock.ID != "" && seen.Target.Type != "local" { // as a wrapper's directory seems to be
		var found bool
		if at, found = at.find(seen.Target); !found {
			return wrongDirectory(c.nameOf(seen.Target))
		}
	}
	return c.unlockSeen(ctx, lock, at, seen.Target)
}

// unlockSeen looks at the lock before and after its release.
func (c *call) unlockSeen(ctx context.Context, lock Info, at site, recorded backend.Target) error {
	for {
		a, err := c.probe(ctx, at)
		met := Info(a.end.found.Lock)
		if a.metLock && met.ID != lock.ID {
			c.finish(ctx, a, false)
		}
		switch {
		case a.metLock && met.ID == lock.ID:
			if again, err := c.recover(ctx, a); !again {
				return err
			}
		case c.report.Unlocked:
			return nil
		case !a.metLock && err != nil:
			return c.unlockBlind(ctx, lock, at, recorded, err)
		case c.released != nil:
			c.report.Unlocked = true
			return nil
		case a.metLock && met.ID == "" && c.starts < maxStarts && a.end.found.Freed:
		case a.metLock:
			return &Error{Lock: met, kind: ErrNotHeld, why: because(fmt.Sprintf("%s has lock %q of %q", at.target.Name, clip(met.ID), clip(met.Who)), "")}
		default:
			if ledger, err := c.state.Lock(ctx); err == nil {
				forgetRefusal(ledger, lock.ID)
				ledger.Close()
			}
			return &Error{kind: ErrNotHeld, why: because("it is not locked ("+at.target.Name+")", "")}
		}
	}
}

// probe takes the state lock and gives it back. With no error, the state is free or the attempt has met a lock.
func (c *call) probe(ctx context.Context, at site) (*attempt, error) {
	output := execx.NewCapture(0)
	a, err := c.try(ctx, func() (*launch, error) {
		probe, err := commandLaunch(func() *exec.Cmd {
			cmd := at.command("state rm", "-dry-run", "-lock=true", probeAddress)
			cmd.Stdout, cmd.Stderr = output, output
			return cmd
		}, func(ctx context.Context, newCmd func() *exec.Cmd, _ hooks) (execx.Result, error) {
			// "state rm" does not unlock when it is interrupted, so it gets a moment to finish.
			finishing, cancel := outlasting(ctx, ownGrace)
			defer cancel()
			return execx.Run(finishing, newCmd(), c.ownExec(releaseTimeout))
		})
		if err == nil {
			probe.isProbe = true
		}
		return probe, err
	})
	// Having got the lock, it fails for want of a state or of the resource.
	if err == nil || a.metLock || a.end.result.ExitCode == 1 && lockerr.FoundNothing(output.String()) {
		return a, nil
	}
	return a, &Error{Output: output.String(), Err: err, why: because("the tool could not look at the lock: "+err.Error(), "")}
}

// unlockBlind is for a directory in which force-unlock may work though the probe does not. That is
// safe where force-unlock checks the ID itself.
func (c *call) unlockBlind(ctx context.Context, lock Info, at site, recorded backend.Target, probeErr error) error {
	checksID := slices.Contains(atomicBackends, at.backend.Type) || at.backend.Type == "s3"
	if checksID && c.released == nil && errors.As(probeErr, new(*exec.ExitError)) && ctx.Err() == nil {
		c.starts = 0 // none has seen the lock
		probeErr = c.unlockUnseen(ctx, lock, at)
	}
	return withVariablesHint(probeErr, recorded)
}

// withVariablesHint explains a failure of the tool that may be for want of a -var, whose value is never recorded.
func withVariablesHint(err error, recorded backend.Target) error {
	if failed := new(Error); errors.As(err, &failed) && failed.Output != "" && len(recorded.Variables) > 0 {
		failed.why = append(failed.why, reason{fact: "if the backend needs a -var of the run, set TF_VAR_" + strings.Join(recorded.Variables, " or TF_VAR_")})
	}
	return err
}

// unlockUnseen leaves it to the release itself to check that the lock is still there.
func (c *call) unlockUnseen(ctx context.Context, lock Info, at site) error {
	r, err := c.recoveryOf(ctx, lock, at)
	if err != nil {
		return c.notStarted(ctx, err)
	}
	defer r.ledger.Close()
	c.report.Lock = lock
	_, err = r.settle(ctx)
	return err
}

// recoveryOf is for a lock that no start of this call has met. The caller closes its ledger.
func (c *call) recoveryOf(ctx context.Context, lock Info, at site) (r recovery, err error) {
	a := &attempt{launch: &launch{site: at}, record: journal.Run{Started: time.Now(), Place: at.backend.Place()}}
	r = recovery{call: c, attempt: a, lock: lock, seenBefore: true}
	if r.ledger, err = c.state.LockForRecovery(ctx); err == nil {
		a.lastRelease = r.ledger.Release
	}
	return r, err
}

// unlockByHand runs the caller's own force-unlock. As with the plain tool nothing stops it, but it is
// audited, and a holder that is seen to run is pointed out first.
func (c *call) unlockByHand(ctx context.Context, a *attempt) error {
	lock := Info{ID: strings.Join(a.inv.Operands(), " ")}
	if seen, _ := c.state.Sightings(); seen.Lock.ID == lock.ID { // without them, any live run counts
		lock = Info(seen.Lock)
	}
	// The ledger may be held by a recovery that hangs, and this command is how people get out of that.
	waiting, cancel := context.WithTimeout(ctx, finishTimeout)
	defer cancel()
	r, err := c.recoveryOf(waiting, lock, a.site)
	j := judgement{source: "the journal could not be asked"}
	if c.opts.Policy = (Policy{}); err == nil {
		r.ledger.Sweep(ctx, time.Time{}, 0)
		j = r.gather(ctx).weigh()
		r.ledger.NoteRelease()
		err = r.ledger.Save()
		r.ledger.Close()
	}
	j.unlock, j.why = true, because("force-unlock was run by hand", "")
	if j.evidence.Holder == Alive {
		c.opts.Logger.WarnContext(ctx, "the holder of this lock may be alive: "+j.source)
	}
	err = errors.Join(err, r.audit(ctx, journal.Decided, j))

	a.end = a.run(ctx, nil, nil)
	c.report.Result = a.end.result
	event := journal.ReleaseFailed
	if a.end.err == nil {
		event = journal.Released
		recording, cancel := context.WithTimeout(context.WithoutCancel(ctx), finishTimeout)
		defer cancel()
		if ledger, err := c.state.Lock(recording); err == nil {
			forgetRefusal(ledger, lock.ID)
			ledger.Close()
		}
	}
	if err = errors.Join(err, r.audit(ctx, event, j)); err != nil {
		c.opts.Logger.WarnContext(ctx, "could not journal a force-unlock", "state", c.key, "error", err)
	}
	return a.end.err
}
