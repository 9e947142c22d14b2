package tfrun

import (
	"context"
	"fmt"
	"os/exec"
	"slices"

	"github.com/procsafe/procsafe/internal/inherited"
	"github.com/procsafe/procsafe/internal/tfcli"
	"github.com/procsafe/procsafe/lockfile"
)

// A slot is a command's share of [Options.Parallel]. The tool inherits it, so a
// run whose runner was killed still counts. The zero value stands for no cap.
type slot struct{ lock *lockfile.Lock }

func (r *Runner) takeSlot(ctx context.Context, inv tfcli.Invocation) (slot, error) {
	if r.opts.Parallel == 0 {
		return slot{}, nil
	}
	lock, err := lockfile.AcquireSlot(ctx, r.slots, r.opts.Parallel, lockfile.Options{
		Inherit: inherited.Supported,
		Purpose: "a command in " + inv.Dir,
		OnWait: func(holder lockfile.Holder) {
			if r.opts.Logger != nil {
				r.opts.Logger.InfoContext(ctx, "waiting for a free slot", "slots", r.opts.Parallel, "holder", holder.String())
			}
		},
	})
	if err != nil {
		return slot{}, fmt.Errorf("tfrun: waiting for one of %d slots: %w", r.opts.Parallel, err)
	}
	return slot{lock}, nil
}

// passTo makes each of newCmd's commands inherit the slot.
func (s slot) passTo(newCmd func() *exec.Cmd) func() *exec.Cmd {
	if s.lock == nil || !inherited.Supported {
		return newCmd
	}
	return func() *exec.Cmd {
		cmd := newCmd()
		if cmd != nil {
			cmd.ExtraFiles = append(slices.Clip(cmd.ExtraFiles), s.lock.File())
		}
		return cmd
	}
}

// release frees the slot, though a daemon that the run started may still have it.
func (s slot) release() {
	if s.lock == nil {
		return
	}
	if inherited.Supported {
		inherited.UnlockForAll(s.lock.File())
	}
	_ = s.lock.Release() // the command's outcome is what counts, and the slot is free
}
