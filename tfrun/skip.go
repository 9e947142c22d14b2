package tfrun

import (
	"context"
	"errors"
	"fmt"

	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/internal/moduledir"
	"github.com/procsafe/procsafe/statelock"
)

// skipInit comes before the slot and the journal: an init that starts no tool takes no state lock.
func (c *call) skipInit(ctx context.Context) (skipped bool, err error) {
	if c.cache == nil || c.inv.Subcommand != "init" {
		return false, nil
	}
	if skipped, err = c.cache.Skip(ctx, c.unused); skipped {
		c.report.Init.Skipped, c.report.Result = true, execx.Result{}
	}
	return skipped, err
}

// doubtLastInit makes the next init run if a command that loads providers or modules has failed. A remote
// state can come to name a provider that no file does, and the tools have many ways to say what they miss.
// To overlook one would fail every command from now on, whereas a needless init costs a moment.
func (c *call) doubtLastInit(ctx context.Context, err error) error {
	const advice = "if the tool misses a provider, a module or its backend, run init: it will not be skipped"
	if err == nil || c.report.Result.ExitCode != 1 || c.inv.DataDir == "" || errors.As(err, new(*statelock.Error)) {
		return err
	}
	if !readsModules(c.inv) && c.inv.Subcommand != "show" { // which loads providers for a saved plan too
		return err
	}
	switch forgot, forgetErr := moduledir.ForgetLastInit(c.inv); {
	case !forgot:
		return err
	case forgetErr != nil:
		c.opts.Logger.WarnContext(ctx, "the next init may be skipped; if the tool asks for one, run it without skipping", "cause", forgetErr)
		return err
	case !disk.Exists(moduledir.SkippedInitPath(c.inv)): // the last init did run
		return err
	}
	c.opts.Logger.WarnContext(ctx, advice)
	return fmt.Errorf("%w; %s", err, advice)
}
