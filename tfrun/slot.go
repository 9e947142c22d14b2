package tfrun

import (
	"context"
	"fmt"
	"os/exec"

	"github.com/procsafe/procsafe/internal/alive"
	"github.com/procsafe/procsafe/internal/tf"
	"github.com/procsafe/procsafe/lockfile"
)

// A slot is a command's share of [Options.Parallel]. The tool inherits it, so a
// run whose runner was killed still counts. The zero value stands for no cap.
type slot struct {
	hold     *alive.Hold
	restores []func() // one for each command that it was passed to
}

func (r *Runner) takeSlot(ctx context.Context, inv tf.Invocation) (*slot, error) {
	if r.opts.Parallel == 0 || r.slots == "" {
		return &slot{}, nil
	}
	lock, err := lockfile.AcquireSlot(ctx, r.slots, r.opts.Parallel, lockfile.Options{
		Inherit: alive.Supported,
		Purpose: "a command in " + inv.Dir,
		OnWait: func(holder lockfile.Holder) {
			if r.opts.Logger != nil {
				r.opts.Logger.InfoContext(ctx, "waiting for a free slot", "slots", r.opts.Parallel, "holder", holder.String())
			}
		},
	})
	if err != nil {
		return nil, fmt.Errorf("tfrun: waiting for one of %d slots: %w", r.opts.Parallel, err)
	}
	return &slot{hold: alive.New(lock)}, nil
}

// passTo makes each of newCmd's commands inherit the slot.
func (s *slot) passTo(newCmd func() *exec.Cmd) func() *exec.Cmd {
	if s.hold == nil {
		return newCmd
	}
	return func() *exec.Cmd {
		cmd := newCmd()
		if cmd != nil {
			s.restores = append(s.restores, alive.Pass(cmd, s.hold))
		}
		return cmd
	}
}

// release frees the slot, though a daemon that the run started may still have it.
// A slot only limits load, and is evidence of nothing, so how the run ended does
// not matter.
func (s *slot) release() {
	for _, restore := range s.restores {
		restore()
	}
	_ = s.hold.Revoke() // the command's outcome is what counts, and the slot is free
}
