package cachedir

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os/exec"

	"github.com/procsafe/procsafe/cachedir/internal/workspace"
	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/internal/spans"
)

// skipLine is all that a skipped init prints.
const skipLine = "procsafe: init skipped: nothing has changed since the last one\n"

// Skip is the first step of [Cache.Init] alone, for a caller who would prepare for the tool at
// some cost. If [Options.SkipUnchanged] spares the init that cmd would run, it says so on
// cmd.Stdout and returns true, with the error of that write. It waits for nobody, and does not start cmd.
func (c *Cache) Skip(ctx context.Context, cmd *exec.Cmd) (skipped bool, err error) {
	if !c.opts.SkipUnchanged {
		return false, nil
	}
	// Init meets any fault here again, and reports it.
	a := &attempt{cache: c, log: c.log, history: &history{}, tool: &command{cmd: cmd}}
	if a.inv, err = a.tool.invocation(); err == nil {
		a.cacheID, err = c.store.Attach(ctx)
	}
	if cmp.Or(err, ctx.Err()) != nil || disk.RefreshTree(ctx, disk.RealPath(a.inv.DataDir)) != nil {
		return false, nil //nolint:nilerr // see above
	}
	if skipped, err = a.skip(ctx); skipped { // otherwise the Init that follows is the step
		_, span := spans.Start(ctx, "init")
		Report{Skipped: true}.end(span, err)
	}
	return skipped, annotate(err)
}

// skip ends an init that would change nothing.
func (a *attempt) skip(ctx context.Context) (skipped bool, err error) {
	if !a.cache.opts.SkipUnchanged || a.history.offline {
		return false, nil
	}
	if a.inputs, err = workspace.NewRepeat(ctx, a.inv, a.tool.executable(), a.cacheID); err != nil {
		a.log.DebugContext(ctx, "this init cannot be skipped", "reason", withoutPath(err))
		return false, nil
	}
	if a.history.report.Attempts > 0 || !a.inputs.Skip() {
		return false, nil
	}
	a.history.report.Skipped = true
	a.log.InfoContext(ctx, "skipped an unchanged init", "path", a.inv.Dir)
	if _, err := io.WriteString(a.tool.stdout(), skipLine); err != nil {
		return true, fmt.Errorf("writing the init's output: %w", err)
	}
	return true, nil
}

// recordInputs lets the next init be skipped.
func (a *attempt) recordInputs(ctx context.Context) {
	if a.inputs == nil || a.history.once {
		return
	}
	if err := a.inputs.Record(ctx, a.packages); err != nil {
		a.log.DebugContext(ctx, "the next init cannot be skipped", "reason", withoutPath(err))
	}
}

// withoutPath keeps out of the log the name of a file that an argument or a variable gave.
func withoutPath(err error) error {
	if failure := new(fs.PathError); errors.As(err, &failure) {
		return fmt.Errorf("a file cannot be used: %w", failure.Err)
	}
	return err
}
