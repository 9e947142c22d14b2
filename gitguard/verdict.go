package gitguard

import (
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/procsafe/procsafe/gitguard/internal/gitdir"
	"github.com/procsafe/procsafe/gitguard/internal/gitproc"
	"github.com/procsafe/procsafe/gitguard/internal/runlog"
	"github.com/procsafe/procsafe/internal/disk"
)

// A Verdict says whether a lock file may be removed.
type Verdict int

const (
	// Unknown means that nothing shows whether the holder lives. The lock is kept.
	Unknown Verdict = iota
	// Live means that the holder may be running. The lock is kept, whatever the options.
	Live
	// Stale means that the holder is gone.
	Stale
)

// String returns "unknown", "live" or "stale".
func (v Verdict) String() string {
	switch v {
	case Live:
		return "live"
	case Stale:
		return "stale"
	}
	return "unknown"
}

// A Lock is a lock file, or a temporary pack or object, in a git directory.
type Lock struct {
	Path    string // absolute, without symbolic links
	Verdict Verdict
	Reason  string // for people; the wording may change
}

// A leftover is a lock or a temporary file as it was when it was judged.
type leftover struct {
	gitdir.Leftover
	stamp disk.Stamp
}

// evidence is all that a verdict rests on.
type evidence struct {
	leaseHeld  bool
	gits       gitproc.Snapshot
	runs       []runlog.Run
	now        time.Time
	exclusive  bool
	staleAfter time.Duration

	busy       bool   // others hold the lease, and runs has a record of each that can take a lock
	partial    bool   // a partial clone, where a query can fetch, and then start a gc
	localLocks bool   // the volume keeps the lease from reaching other hosts
	host       string // this one
	foreignGC  bool   // gc.pid names a gc on another host, which git would still wait for
}

func (e evidence) judge(file leftover) Lock {
	verdict, reason := e.weigh(file)
	if e.busy && (!e.partial || filepath.Base(file.Path) == "index.lock") {
		if narrowed, why := e.withoutBystanders(file).weigh(file); narrowed == Stale {
			verdict, reason = narrowed, why
		}
	}
	return Lock{Path: file.Path, Verdict: verdict, Reason: reason}
}

// withoutBystanders leaves out the running commands that cannot have made the
// file: queries, and those that began after it last changed. Only a run that is
// over can then make it stale, since a holder of the lease may keep no record.
func (e evidence) withoutBystanders(file leftover) evidence {
	narrowed := evidence{gits: e.gits, now: e.now, localLocks: e.localLocks, host: e.host}
	later := map[string]bool{}
	for _, run := range e.runs {
		switch {
		case run.Over():
			narrowed.runs = append(narrowed.runs, run)
		case run.Started.After(file.stamp.Changed) && run.Started.After(file.stamp.Modified):
			later[run.Name()] = true
		case run.Held || !run.Torn():
			narrowed.leaseHeld = true
		}
	}
	narrowed.gits.Gits = slices.DeleteFunc(slices.Clone(e.gits.Gits), func(git gitproc.Git) bool {
		return later[git.Run] || git.Run == queryRun && parseCommand(git.Args).queries()
	})
	return narrowed
}

func (e evidence) weigh(file leftover) (Verdict, string) {
	if holder, ok := e.gits.MayHold(file.stamp.Owner); ok {
		return Live, holder.String() + ": wait for it, or stop it"
	}
	if e.leaseHeld {
		return Live, "another command, or a process that it started, holds the repository's lease: wait for it, or stop it"
	}
	if e.gits.Err != nil {
		return Unknown, e.gits.Err.Error() + ": try again"
	}
	blind := e.gits.BlindTo(file.stamp.Owner)
	age := e.now.Sub(file.stamp.Modified)
	if age < 0 && !file.stamp.Changed.IsZero() { // a time that was set, and would never pass
		age = e.now.Sub(file.stamp.Changed)
	}
	old := e.staleAfter > 0 && age > e.staleAfter
	run, explained := runThatLeft(e.runs, file)
	if e.localLocks && (!explained || run.Host == "" || run.Host != e.host) {
		blind = "the volume's locks do not reach other hosts"
		if explained && run.Outcome == runlog.NoEnd {
			return Unknown, blind + ", and it appeared during " + describe(run) +
				" on another: even Options.Exclusive and Options.StaleAfter do not apply; remove it once that host's git has ended"
		}
	}
	switch {
	case explained && run.Detached && run.Outcome == runlog.NoEnd && !old:
		return Unknown, "the lease file was replaced during " + describe(run) +
			", so that it may still be running: even with Options.Exclusive, only Options.StaleAfter makes the lock stale"
	case explained && (blind == "" || run.Outcome != runlog.NoEnd):
		return Stale, "it appeared during " + describe(run) + ", and no git is using the repository"
	case e.exclusive:
		return Stale, "no git is using the repository, and Options.Exclusive rules out a hidden one"
	case blind != "":
		return Unknown, blind + ", so Options.StaleAfter does not apply: set Options.Exclusive if no other git uses the repository"
	case old && e.foreignGC && (file.Temporary || gcFiles[filepath.Base(file.Path)]):
		return Unknown, "gc.pid names a gc on another host, which can take hours, so Options.StaleAfter does not apply: " +
			"set Options.Exclusive if no other git uses the repository"
	case old:
		return Stale, fmt.Sprintf("it is %v old, more than Options.StaleAfter (%v), and no git is using the repository",
			age.Round(time.Second), e.staleAfter)
	}
	wait := "set Options.StaleAfter"
	if e.staleAfter > 0 {
		wait = fmt.Sprintf("wait until it is older than Options.StaleAfter (%v)", e.staleAfter)
	}
	return Unknown, "no interrupted command explains it, and a git in another container or on another host may hold it: " +
		"set Options.Exclusive if there is none, or " + wait
}

// gcFiles are the locks that a gc holds from its start to its end.
var gcFiles = map[string]bool{"gc.pid": true, "gc.log.lock": true, "maintenance.lock": true}

// runThatLeft returns the run that can have left the file. One that may still be
// running wins over the others.
func runThatLeft(runs []runlog.Run, file leftover) (found runlog.Run, ok bool) {
	for _, run := range runs {
		if !run.Saw(file.stamp) || !disk.Within(run.Repo, file.Path) && file.Path != (gitdir.Layout{Git: run.Repo}).GitmodulesLock() {
			continue
		}
		switch run.Outcome {
		case runlog.NoEnd:
			if run.Detached {
				return run, true
			}
			if !ok && file.stamp.Modified.Sub(run.Started) <= presumedLength {
				found, ok = run, true
			}
		case runlog.Stopped, runlog.Killed:
			found, ok = run, true
		case runlog.Failed:
			if file.Temporary {
				found, ok = run, true
			}
		}
	}
	return found, ok
}

func describe(run runlog.Run) string {
	ending := "was " + string(run.Outcome)
	switch run.Outcome {
	case runlog.NoEnd:
		ending = "has no recorded end"
	case runlog.Failed:
		ending = "failed"
	}
	return fmt.Sprintf("a %s (started %s) that %s", commandName(run.Command), run.Started.UTC().Format(time.RFC3339), ending)
}
