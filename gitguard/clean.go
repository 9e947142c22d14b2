package gitguard

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/procsafe/procsafe/gitguard/internal/gitdir"
	"github.com/procsafe/procsafe/gitguard/internal/gitproc"
	"github.com/procsafe/procsafe/gitguard/internal/runlog"
	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/lockfile"
)

// A Report says what [Repo.Clean] did.
type Report struct {
	Removed []Lock // all Stale
	Kept    []Lock // Live, Unknown, or Stale if the removal failed
}

// Scan judges every lock file and temporary pack or object in the repository,
// its linked work trees and its submodules, and returns them sorted by path.
// It changes nothing. A directory without a repository has none.
func (r *Repo) Scan(ctx context.Context) ([]Lock, error) {
	at, err := r.locate()
	if err != nil {
		return nil, unlessAbsent(err)
	}
	files, err := findLeftovers(ctx, at)
	if err != nil {
		return nil, wrap("scan", err)
	}
	held := false
	if len(files) > 0 {
		if held, err = leaseIsHeld(ctx, at); err != nil {
			return nil, wrap("scan", err)
		}
	}
	runs, err := at.runs()
	if err != nil {
		return nil, err
	}
	unrecorded, err := lockfile.Inspect(at.sweepLock())
	locks, err := r.judge(at, files, runs, leaseState{held, held && err == nil && !unrecorded.Held})
	return locks, wrap("scan", err)
}

// Clean removes what [Repo.Scan] would call stale. It does not wait for other
// commands: while one runs, a lock is live unless a dead command left it and no
// running one can have. A kept lock is not an error.
//
// Run, Git and Sync clean by themselves when they see a reason to.
func (r *Repo) Clean(ctx context.Context) (Report, error) {
	at, err := r.locate()
	if err != nil {
		return Report{}, unlessAbsent(err)
	}
	report, err := r.clean(ctx, at, outlastLinger)
	return report, wrap("clean", err)
}

func unlessAbsent(err error) error {
	if errors.Is(err, gitdir.ErrNone) {
		return nil
	}
	return wrap("", err)
}

// cleanIfDue is the check before every command. In a healthy repository it
// lists two directories.
func (r *Repo) cleanIfDue(ctx context.Context, at location) error {
	runs, err := at.runs()
	if err != nil || len(runs) == 0 && !gitdir.MayHaveLocks(at.Layout) {
		return err
	}
	lease, err := r.monopolize(ctx, at, tryOnce)
	switch {
	case lease != nil:
		defer r.release(ctx, lease)
		_, err = r.sweep(ctx, at, lease, leaseState{})
	case err == nil && slices.ContainsFunc(runs, runlog.Run.Over):
		_, err = r.sweepBusy(ctx, at)
	}
	r.logCleanError(ctx, err)
	return nil
}

// logCleanError is for cleaning that nobody asked for: git says for itself
// whether what remains is in its way.
func (r *Repo) logCleanError(ctx context.Context, err error) {
	if err != nil {
		r.log.WarnContext(ctx, "could not clean the repository", "dir", r.dir, "error", err)
	}
}

func (r *Repo) clean(ctx context.Context, at location, effort effort) (Report, error) {
	runs, err := at.runs()
	if err != nil {
		return Report{}, err
	}
	// Nobody is made to wait, and no lease file is made, for nothing.
	if leftovers, err := gitdir.Leftovers(at.Layout); len(leftovers) == 0 && err == nil {
		if len(runs) == 0 {
			return Report{}, ctx.Err()
		}
		effort = tryOnce
	}
	report, idle, err := r.sweepOnce(ctx, at, tryOnce)
	deadline := time.Now().Add(r.patience)
	for round := 0; err == nil && !idle && effort > tryOnce && len(report.Kept) > 0; round++ {
		if _, blocked := firstBlocking(report.Kept); round > 0 && (effort < waitForOthers || !blocked || time.Now().After(deadline)) {
			break
		}
		if round == 1 {
			r.log.InfoContext(ctx, "waiting for other git commands", "dir", at.dir)
		}
		removed := report.Removed
		report, idle, err = r.sweepOnce(ctx, at, outlastLinger)
		report.Removed = append(removed, report.Removed...)
	}
	return report, err
}

// sweepOnce sweeps under the exclusive lease if it can be had, and says so.
func (r *Repo) sweepOnce(ctx context.Context, at location, effort effort) (report Report, idle bool, err error) {
	lease, err := r.monopolize(ctx, at, effort)
	if err != nil {
		return Report{}, false, err
	}
	if lease == nil {
		report, err = r.sweepBusy(ctx, at)
		return report, false, err
	}
	defer r.release(ctx, lease)
	report, err = r.sweep(ctx, at, lease, leaseState{})
	return report, true, err
}

// findLeftovers returns only once no new file could pass for one of them. Any
// git that made one before then is in a process table read afterwards, or dead.
func findLeftovers(ctx context.Context, at location) ([]leftover, error) {
	now, err := disk.Now(at.Common)
	if err != nil {
		now = time.Now() // as in a read-only repository, where nothing will be removed
	}
	began := time.Now()
	found, err := gitdir.Leftovers(at.Layout)
	var files []leftover
	var unsettled time.Duration
	for _, file := range found {
		stamp, stampErr := disk.StampOf(file.Path)
		if stampErr == nil {
			files = append(files, leftover{Leftover: file, stamp: stamp})
			unsettled = max(unsettled, stamp.Unsettled(now.Add(time.Since(began))))
		} else if err == nil && !errors.Is(stampErr, fs.ErrNotExist) {
			err = stampErr
		}
	}
	if sleep(ctx, unsettled) != nil || ctx.Err() != nil {
		return nil, ctx.Err()
	}
	return files, err
}

// A leaseState says who else holds the lease.
type leaseState struct {
	held     bool
	recorded bool // each holder that can take a lock has a record
}

// judge returns an error beside the verdicts if it could not read its evidence.
func (r *Repo) judge(at location, files []leftover, runs []runlog.Run, lease leaseState) ([]Lock, error) {
	if len(files) == 0 {
		return nil, nil
	}
	evidence := evidence{
		leaseHeld: lease.held, busy: lease.recorded, gits: r.findGits(at.Layout), runs: runs,
		exclusive: r.opts.Exclusive, staleAfter: r.opts.StaleAfter, localLocks: errors.Is(lockfile.CheckVolume(at.Common), errors.ErrUnsupported),
	}
	evidence.partial = evidence.busy && at.MayBePartial()
	evidence.host, _ = os.Hostname()      // without it, every run and gc is another host's
	evidence.now, _ = disk.Now(at.Common) // without it, nothing is old
	for _, file := range files {
		if filepath.Base(file.Path) == "gc.pid" && evidence.now.Sub(file.stamp.Modified) < foreignGCLength {
			content, err := disk.ReadLimited(file.Path, 1<<10)
			_, host, named := strings.Cut(strings.TrimSpace(string(content)), " ")
			evidence.foreignGC = evidence.foreignGC || err != nil || named && host != evidence.host
		}
	}
	locks := make([]Lock, len(files))
	for i, file := range files {
		// JGit, libgit2 and their like take git's locks under any name, and keep them open.
		if locks[i] = evidence.judge(file); locks[i].Verdict == Stale && !file.Temporary {
			if pid := gitproc.OpenedBy(file.Path); pid != 0 {
				locks[i].Verdict, locks[i].Reason = Live, fmt.Sprintf("process %d has it open: wait for it, or stop it", pid)
			}
		}
	}
	return locks, evidence.gits.Err
}
