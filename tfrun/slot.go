package tfrun

import (
	"context"
	"fmt"

	"github.com/procsafe/procsafe/internal/alive"
	"github.com/procsafe/procsafe/lockfile"
)

// takeSlot waits for one of the places that [Options.Parallel] allows. The tool inherits it, so a run
// whose runner was killed still counts.
func (c *call) takeSlot(ctx context.Context) error {
	if c.opts.Parallel == 0 || c.slots == "" {
		return nil
	}
	lock, err := lockfile.AcquireSlot(ctx, c.slots, c.opts.Parallel, lockfile.Options{
		Inherit: alive.Supported,
		Purpose: "a command in " + c.inv.Dir,
		OnWait: func(holder lockfile.Holder) {
			c.opts.Logger.InfoContext(ctx, "waiting for a free slot", "slots", c.opts.Parallel, "holder", holder.String())
		},
	})
	if err != nil {
		return fmt.Errorf("tfrun: waiting for one of %d slots: %w", c.opts.Parallel, err)
	}
	c.slot = alive.New(lock)
	return nil
}

// releaseSlot frees it, though a daemon that the run started may still have it. A slot only limits load,
// and is evidence of nothing, so how the run ended does not matter.
func (c *call) releaseSlot() {
	for _, restore := range c.restores {
		restore()
	}
	_ = c.slot.Revoke() // the command's outcome is what counts, and the slot is free
}
