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
	"github.com/procsafe/procsafe/internal/cmdutil"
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
	locks, err := r.cleanerOf(at).judge(files, runs, leaseState{held, held && err == nil && !unrecorded.Held})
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
	report, err := r.cleanerOf(at).clean(ctx, outlastLinger)
	return report, wrap("clean", err)
}

func unlessAbsent(err error) error {
	if errors.Is(err, gitdir.ErrNone) {
		return nil
	}
	return wrap("", err)
}

// A cleaner judges and removes the locks of a repository.
type cleaner struct {
	*Repo
	at location
}

func (r *Repo) cleanerOf(at location) cleaner { return cleaner{r, at} }

// cleanIfDue is the check before every command. In a healthy repository it
// lists two directories.
func (c cleaner) cleanIfDue(ctx context.Context) error {
	runs, err := c.at.runs()
	if err != nil || len(runs) == 0 && !gitdir.MayHaveLocks(c.at.Layout) {
		return err
	}
	lease, err := c.monopolize(ctx, tryOnce)
	switch {
	case lease != nil:
		defer c.release(ctx, lease)
		_, err = c.sweep(ctx, lease, leaseState{})
	case err == nil && slices.ContainsFunc(runs, runlog.Run.Over):
		_, err = c.sweepBusy(ctx)
	}
	c.logCleanError(ctx, err)
	return nil
}

// cleanAll walks the whole repository, which a fetch is about to do anyway.
// That also finds what blocks nothing: dead packs, and maintenance locks.
func (c cleaner) cleanAll(ctx context.Context) error {
	if _, err := c.at.runs(); err != nil {
		return err
	}
	if _, err := c.clean(ctx, outlastLinger); ctx.Err() == nil {
		c.logCleanError(ctx, err)
	}
	return ctx.Err()
}

// logCleanError is for cleaning that nobody asked for: git says for itself
// whether what remains is in its way.
func (r *Repo) logCleanError(ctx context.Context, err error) {
	if err != nil {
		r.log.WarnContext(ctx, "could not clean the repository", "dir", r.dir, "error", err)
	}
}

func (c cleaner) clean(ctx context.Context, effort effort) (Report, error) {
	runs, err := c.at.runs()
	if err != nil {
		return Report{}, err
	}
	// Nobody is made to wait, and no lease file is made, for nothing.
	if leftovers, err := gitdir.Leftovers(c.at.Layout); len(leftovers) == 0 && err == nil {
		if len(runs) == 0 {
			return Report{}, ctx.Err()
		}
		effort = tryOnce
	}
	report, idle, err := c.sweepOnce(ctx, tryOnce)
	deadline := time.Now().Add(c.patience)
	for round := 0; err == nil && !idle && effort > tryOnce && len(report.Kept) > 0; round++ {
		// One more round outlasts a lease that lingers. Further ones are only for a lock in a command's way.
		_, blocked := firstBlocking(report.Kept)
		if worthWaiting := effort == waitForOthers && blocked && time.Now().Before(deadline); round > 0 && !worthWaiting {
			break
		}
		if round == 1 {
			c.log.InfoContext(ctx, "waiting for other git commands", "dir", c.at.dir)
		}
		removed := report.Removed
		report, idle, err = c.sweepOnce(ctx, outlastLinger)
		report.Removed = append(removed, report.Removed...)
	}
	return report, err
}

// sweepOnce sweeps under the exclusive lease if it can be had, and says so.
func (c cleaner) sweepOnce(ctx context.Context, effort effort) (report Report, idle bool, err error) {
	lease, err := c.monopolize(ctx, effort)
	if err != nil {
		return Report{}, false, err
	}
	if lease == nil {
		report, err = c.sweepBusy(ctx)
		return report, false, err
	}
	defer c.release(ctx, lease)
	report, err = c.sweep(ctx, lease, leaseState{})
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
	if cmdutil.ClosedWithin(ctx.Done(), unsettled) {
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
func (c cleaner) judge(files []leftover, runs []runlog.Run, lease leaseState) ([]Lock, error) {
	if len(files) == 0 {
		return nil, nil
	}
	evidence := evidence{
		leaseHeld: lease.held, busy: lease.recorded, gits: c.findGits(c.at.Layout), runs: runs,
		exclusive: c.opts.Exclusive, staleAfter: c.opts.StaleAfter,
		localLocks: errors.Is(lockfile.CheckVolume(c.at.Common), errors.ErrUnsupported),
	}
	evidence.partial = evidence.busy && c.at.MayBePartial()
	evidence.host, _ = os.Hostname()        // without it, every run and gc is another host's
	evidence.now, _ = disk.Now(c.at.Common) // without it, nothing is old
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
