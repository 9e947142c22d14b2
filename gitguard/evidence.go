package gitguard

import (
	"cmp"
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/gitguard/internal/gitproc"
	"github.com/procsafe/procsafe/gitguard/internal/runlog"
	"github.com/procsafe/procsafe/internal/alive"
	"github.com/procsafe/procsafe/internal/disk"
)

// This file leaves the evidence that verdict.go weighs. A command holds the lease, which keeps every lock live
// for as long as any of its processes runs, and has a record, which later tells whose lock was left behind.

// runLeased returns an error only if the command could not be tried.
func (in invocation) runLeased(ctx context.Context) (ending, error) {
	if in.at.lease == "" || in.call.Unleased { // a lease file would make git clone refuse the directory
		return in.execute(ctx)
	}
	lock, err := in.takeLease(ctx)
	if disk.IsUnwritable(err) && in.opts.LeasePath == "" && !disk.Exists(in.at.lease) {
		return in.execute(ctx) // git can read there, and cannot write either
	} else if err != nil {
		return ending{}, err
	}
	lease := alive.New(lock)
	defer func() { in.logReleaseError(ctx, lease.Release()) }()
	if in.command.queries() { // a record could only explain another git's lock
		in.cmd.Env = append(in.cmd.Env, gitproc.RunVariable+"="+queryRun)
		end, err := in.execute(ctx, lease)
		// It may have started a credential cache, and has run no hook that could start a git.
		if in.command.name == "ls-remote" && !end.unclean && !end.Survivors {
			in.logReleaseError(ctx, lease.Revoke())
		}
		return end, err
	}
	record, err := in.at.records().Begin(cmp.Or(in.at.Common, in.at.dir), in.command.name, time.Time{})
	if err != nil {
		in.logRecordError(ctx, err)
		return in.executeUnrecorded(ctx, lease)
	}
	defer func() { _ = record.Release() }() // what was written is on the disk
	in.cmd.Env = append(in.cmd.Env, gitproc.RunVariable+"="+filepath.Base(record.Path))
	end, err := in.execute(ctx, lease, record.Hold)
	switch {
	case !end.unclean:
		in.forget(ctx, record, lease, end)
	case !end.Survivors: // a survivor can still make locks
		_, err := runlog.End(record.Path, end.outcome)
		in.logRecordError(ctx, err)
	}
	return end, err
}

// forget removes the record of a command that ended by itself. If all that it has
// left is a credential cache, that loses the lease. Anything else keeps it: a hook's
// background job may be a git, or start one, that only the lease shows to a cleaner
// in another container.
func (in invocation) forget(ctx context.Context, record runlog.Record, lease *alive.Hold, end ending) {
	var probe *os.File
	// Under any other Leftovers, execx has stopped the cache.
	if alive.Supported && in.opts.Exec.Leftovers == execx.Keep && !end.Survivors {
		probe, _ = os.Open(record.Path) // without it, the lease stays
	}
	_ = record.Release() // first, since NFS and Windows keep a file that is open
	in.logRecordError(ctx, os.Remove(record.Path))
	if probe == nil {
		return
	}
	answer, _ := alive.AskFile(probe) // it spares most commands the search
	_ = probe.Close()
	if answer == alive.Left && gitproc.OnlyDaemonsHave(filepath.Base(record.Path)) {
		in.logReleaseError(ctx, lease.Revoke())
	}
}

// executeUnrecorded is for a full disk, which must not stop the command that
// would free it. Nobody could tell this command's locks from a dead one's.
func (in invocation) executeUnrecorded(ctx context.Context, lease *alive.Hold) (ending, error) {
	in.cmd.Env = append(in.cmd.Env, gitproc.RunVariable+"=")
	noSweep, err := share(ctx, in.at.sweepLock(), commandName(in.command.name))
	if err != nil && disk.Exists(in.at.sweepLock()) {
		return ending{}, err
	}
	if err != nil {
		return in.execute(ctx, lease)
	}
	hold := alive.New(noSweep)
	defer func() { in.logReleaseError(ctx, hold.Release()) }()
	return in.execute(ctx, lease, hold)
}

// recordLate records a run that made the repository, and so had no lease.
func (in invocation) recordLate(ctx context.Context, began time.Time, outcome runlog.Outcome) {
	lease, err := share(context.WithoutCancel(ctx), in.at.lease, commandName(in.command.name))
	if err != nil {
		in.logRecordError(ctx, err)
		return
	}
	defer in.release(ctx, lease)
	if now, err := disk.Now(in.at.Common); err == nil {
		began = now.Add(-time.Since(began)) // by the clock that dates its files
	}
	record, err := in.at.records().Begin(in.at.Common, in.command.name, began.Add(-disk.Tick))
	if err == nil {
		_, err = runlog.End(record.Path, outcome)
		_ = record.Release() // what was written is on the disk
	}
	in.logRecordError(ctx, err)
}

func (r *Repo) logRecordError(ctx context.Context, err error) {
	level := slog.LevelWarn
	if disk.IsUnwritable(err) { // as for every read of a read-only repository
		level = slog.LevelDebug
	}
	if err != nil {
		r.log.Log(ctx, level, "could not write a lease record", "dir", r.dir, "error", err)
	}
}
