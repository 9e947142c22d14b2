package statelock

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"time"

	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/internal/tfcli"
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
// Otherwise it needs Options.Tool, and a ws that is initialised for the state. As
// force-unlock does not check the ID on every backend, Unlock then looks at the
// lock before and after, with a dry run of "state rm" that changes nothing. If
// the state is free or has another lock, the error matches [ErrNotHeld].
//
// A lock that stays gives [ErrLocked]. An unsaved state does not stop Unlock.
func (g *Guard) Unlock(ctx context.Context, state string, lock Info, ws Workspace) (Report, error) {
	c, err := g.newCall(ctx, state)
	if err != nil {
		return c.report, err
	}
	inv, err := tfcli.Parse(ws.Dir, ws.Args, ws.Env)
	c.only, ctx = lock.ID, context.WithValue(ctx, resolvingKey{state}, true)
	switch {
	case err != nil:
		err = fmt.Errorf("statelock: %w", err)
	case strings.TrimSpace(lock.ID) == "":
		err = errors.New("statelock: Unlock needs the lock's ID, which the lock error shows")
	case g.opts.Unlock != nil:
		err = c.unlockUnseen(ctx, lock, inv)
	case g.opts.Tool == "":
		err = errors.New("statelock: Unlock cannot release a lock without Options.Tool or Options.Unlock")
	default:
		err = c.unlockSeen(ctx, inv)
	}
	return c.report, err
}

func (c *call) unlockSeen(ctx context.Context, inv tfcli.Invocation) error {
	output := execx.NewCapture(0)
	newProbe := func() *exec.Cmd {
		cmd := sibling(inv, c.opts.Tool, "state rm", []string{"-dry-run", "-lock=true"}, probeAddress)
		output = execx.NewCapture(0)
		cmd.Stdout, cmd.Stderr = output, output
		return cmd
	}
	err := c.run(ctx, func() (*launch, error) {
		probe, err := commandLaunch(newProbe, plainStarter(c.opts.Exec))
		if err == nil {
			probe.isProbe = true
		}
		return probe, err
	})
	// Having got the lock, the probe fails for want of a state or of the resource.
	gotLock := err == nil || c.report.Result.ExitCode == 1 && lockerr.FoundNothing(output.String())
	switch {
	case errors.As(err, new(*Error)):
		return err
	case c.report.Unlocked:
		return nil
	case c.released != "" && gotLock:
		c.report.Unlocked = true
		return nil
	case gotLock:
		return &Error{kind: ErrNotHeld, reason: "it is not locked"}
	}
	return &Error{Output: output.String(), Err: err, reason: "the tool could not look at the lock; is the directory initialised?"}
}

// unlockUnseen leaves it to Options.Unlock to check that the lock is still there.
func (c *call) unlockUnseen(ctx context.Context, lock Info, inv tfcli.Invocation) (err error) {
	a := &attempt{launch: &launch{inv: inv, tool: c.opts.Tool}, record: journal.Run{Started: time.Now()}}
	if a.backend, err = backend.Target(inv); err != nil {
		return fmt.Errorf("statelock: finding the workspace's backend: %w", err)
	}
	r := recovery{call: c, attempt: a, lock: lock, seenBefore: true}
	if r.ledger, err = c.state.LockForRecovery(ctx); err != nil {
		return c.notStarted(ctx, err)
	}
	defer r.ledger.Close()
	if status, _ := c.state.Status(); lock == (Info{ID: lock.ID}) && status.Refused != nil && status.Refused.Lock.ID == lock.ID {
		r.lock = Info(status.Refused.Lock)
	}
	c.report.Lock, a.lastRelease, a.record.Place = r.lock, r.ledger.Release, a.backend.Place()
	_, err = r.settle(ctx)
	return err
}
