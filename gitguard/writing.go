package gitguard

// A command of the caller's can be stopped while it writes the work tree. This file tells the next Sync.

import (
	"context"
	"fmt"
	"os"

	"github.com/procsafe/procsafe/gitguard/internal/checkout"
	"github.com/procsafe/procsafe/internal/alive"
	"github.com/procsafe/procsafe/internal/disk"
)

// noteWriting returns what to call at the command's end.
func (in invocation) noteWriting(ctx context.Context) func(ending) {
	if in.command.name == "clone" {
		return in.holdDirectory(ctx)
	}
	if in.call.OfSync || !in.at.hasRepository() || in.at.Bare {
		return func(ending) {}
	}
	if in.command.name == "fetch" || in.command.name == "pull" {
		in.pinCommands(ctx)
	}
	if !in.command.writesFiles() {
		return func(ending) {}
	}
	end, err := checkout.BeginCommand(ctx, in.topTree(in.at, nil, &goal{}), checkout.Unfinished{
		Revs: in.command.revisions(), AnyFile: in.command.writesAnyFile(), SameCone: in.command.name != "sparse-checkout",
	})
	in.logRecordError(ctx, err)
	return func(e ending) {
		if !e.Survivors && err == nil {
			in.logRecordError(ctx, end(checkout.Outcome{Unfinished: e.unclean || e.broke, Succeeded: e.ExitCode == 0}))
		}
		if e.unclean || e.broke {
			in.pinCommands(context.WithoutCancel(ctx))
		}
	}
}

func (in invocation) pinCommands(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, pinPatience)
	defer cancel()
	in.logRecordError(ctx, checkout.PinCommands(ctx, in.topTree(in.at, nil, &goal{})))
}

// holdDirectory has a clone inherit a lock on the directory itself, since there is no place for a lease yet. A clone
// that fails deletes all that is in the directory, also long after its runner has died.
func (in invocation) holdDirectory(ctx context.Context) func(ending) {
	dir, err := os.Open(in.at.dir)
	if err != nil || in.at.Complete() && in.at.hasRepository() || alive.TryLockFile(dir) != alive.Gone {
		_ = dir.Close() // git says what is wrong, or another clone has it
		return func(ending) {}
	}
	hold := alive.OfFile(dir)
	restore := alive.Pass(in.cmd, hold)
	return func(e ending) {
		if restore(); e.Survivors {
			in.logReleaseError(ctx, hold.Release())
		} else {
			in.logReleaseError(ctx, hold.Revoke()) // from a credential cache
		}
	}
}

// outlastClone waits for such a clone.
func (r *Repo) outlastClone(ctx context.Context) error {
	if disk.Exists(r.dir + "/.git/" + leaseName + ".sync") { // a Sync has been here since
		return nil
	}
	dir, err := os.Open(r.dir)
	if err != nil {
		return nil //nolint:nilerr // no clone can have it either
	}
	hold := alive.OfFile(dir)
	defer func() { r.logReleaseError(ctx, hold.Revoke()) }()
	busy, err := poll(ctx, r.patience, func() (bool, error) { return alive.TryLockFile(dir) == alive.Left, nil })
	if busy {
		return fmt.Errorf("%w: a git clone into the directory is still running", errBusy)
	}
	return err
}
