package statelock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"

	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/internal/alive"
	"github.com/procsafe/procsafe/statelock/internal/journal"
)

// release carries out a decision that is already in the audit log. After nil, the lock may be free.
func (r recovery) release(ctx context.Context, j judgement) error {
	c := r.call
	r.ledger.NoteRelease()
	output, err := "", errors.Join(r.ledger.Save(), ctx.Err())
	if err == nil {
		output, err = r.unlock(ctx)
	}
	if errors.Is(err, ErrNotHeld) {
		return r.wasNotHeld(ctx, j, err)
	}
	if err != nil {
		failed := r.releaseFailed(ctx, j, err, output)
		// With both kinds of lock, force-unlock on s3 fails after it has released them.
		if c.opts.Unlock != nil || !errors.As(err, new(*exec.ExitError)) || !r.attempt.backend.HasTwoLocks() || c.starts == 0 {
			return failed
		}
		c.released, c.report.StateMayBeIncomplete = &r.lock, mayBeIncomplete(r.lock, j.evidence)
		return nil
	}
	c.released, c.report.Unlocked, c.report.StateMayBeIncomplete = &r.lock, true, mayBeIncomplete(r.lock, j.evidence)
	forgetRefusal(r.ledger, r.lock.ID)
	r.log(ctx, "released the state lock", j)
	if c.report.StateMayBeIncomplete {
		c.opts.Logger.WarnContext(ctx, "the state may be incomplete", "state", c.key)
	}
	// A state has one lock, so no run that had ended holds one now.
	r.ledger.Retire(r.ledger.Over(), c.retiredBy(r.attempt.target, r.attempt.record.Place))
	if err := errors.Join(r.ledger.Save(), r.audit(ctx, journal.Released, j)); err != nil {
		c.opts.Logger.WarnContext(ctx, "could not journal the release", "state", c.key, "error", err)
	}
	return nil
}

// wasNotHeld deals with Options.Unlock's word that the lock is gone.
func (r recovery) wasNotHeld(ctx context.Context, j judgement, err error) error {
	isSecondHand := r.call.starts == 0
	if !isSecondHand && (r.seenBefore || r.call.starts >= maxStarts) {
		// The tool still sees it, so the two look at different states.
		return r.releaseFailed(ctx, j, fmt.Errorf("%v", err), "") //nolint:errorlint // the result is ErrLocked, and must not match both
	}
	j.unlock, j.why = false, because("the lock was no longer there", "")
	forgetRefusal(r.ledger, r.lock.ID)
	auditErr := r.audit(ctx, journal.ReleaseFailed, j)
	if !isSecondHand {
		return nil
	}
	return &Error{Err: errors.Join(err, auditErr), kind: ErrNotHeld, why: because("it is free, or has another", "")}
}

func (r recovery) releaseFailed(ctx context.Context, j judgement, err error, output string) *Error {
	j.unlock, j.why = false, because("the release failed: "+err.Error(), "")
	switch _, wedged := Parse(output); {
	case wedged && j.evidence.Backend == "kubernetes":
		j.why = append(j.why, reason{"force-unlock cannot clear a Lease that has no state yet; delete that Lease", "package kube's Unlock can"})
	case j.evidence.Backend == "http" && r.call.opts.Unlock == nil:
		j.why = append(j.why, reason{"the server may want the lock's ID, which terraform force-unlock does not send", "if so, set Options.Unlock"})
	}
	r.log(ctx, "could not release the state lock", j)
	r.noteRefusal(j)
	locked := r.locked(j.why, errors.Join(err, r.audit(ctx, journal.ReleaseFailed, j)))
	locked.Output = output
	return locked
}

// releaseObstacle says why this lock cannot be released here, or is nil.
func (r recovery) releaseObstacle() reasons {
	switch leads, err := r.attempt.leadsToOwnBackend(); {
	case r.call.opts.Unlock != nil:
	case r.attempt.tool == "":
		return because("the command is not the tool itself, so it cannot run force-unlock", "set Options.Tool or Options.Unlock")
	case err != nil:
		return because("the directory's backend could not be read: "+err.Error(), "")
	case !leads:
		return because("this directory is not surely initialised for the locked state; release the lock from one that is", "or set Options.Unlock")
	// The tool looks for these even after "--", prints its version and exits 0.
	case slices.Contains([]string{"-v", "-version", "--version"}, r.lock.ID):
		return because("the tool would read this lock ID as an option; release it in the backend", "or set Options.Unlock")
	}
	return nil
}

func (r recovery) unlock(ctx context.Context) (output string, err error) {
	c := r.call
	if c.opts.Unlock != nil {
		ctx, cancel := context.WithTimeout(ctx, releaseTimeout)
		defer cancel()
		return "", c.opts.Unlock(ctx, r.lock)
	}
	at, cleanUp, err := c.withPlanVariables(r.attempt.site)
	defer cleanUp()
	if err != nil {
		return "", err
	}
	at.tool = cmp.Or(c.opts.Tool, at.tool)
	args := []string{"-force", r.lock.ID}
	if strings.HasPrefix(r.lock.ID, "-") {
		args = []string{"-force", "--", r.lock.ID}
	}
	cmd := at.command("force-unlock", args...)
	captured := execx.NewCapture(0)
	cmd.Stdout, cmd.Stderr = captured, captured
	// If this process dies, no run may start while the command can still strike.
	defer alive.Pass(cmd, r.ledger.Gate())()
	_, err = execx.Run(ctx, cmd, c.ownExec(releaseTimeout))
	return captured.String(), err
}
