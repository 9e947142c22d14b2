package gitguard

import (
	"fmt"
	"time"

	"github.com/procsafe/procsafe/gitguard/internal/gitdir"
	"github.com/procsafe/procsafe/gitguard/internal/gitproc"
	"github.com/procsafe/procsafe/gitguard/internal/runlog"
	"github.com/procsafe/procsafe/internal/filestamp"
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

// A suspect is a leftover as it was when it was judged.
type suspect struct {
	gitdir.Leftover
	stamp filestamp.Stamp
}

// evidence is all that a verdict rests on.
type evidence struct {
	leaseHeld  bool
	gits       gitproc.Sighting
	runs       []runlog.Run
	now        time.Time
	exclusive  bool
	staleAfter time.Duration
}

func (e evidence) judge(file suspect) Lock {
	verdict, reason := e.weigh(file)
	return Lock{Path: file.Path, Verdict: verdict, Reason: reason}
}

func (e evidence) weigh(file suspect) (Verdict, string) {
	if holder, ok := e.gits.MayHold(file.stamp.Owner); ok {
		return Live, holder.String() + ": wait for it, or stop it"
	}
	if e.leaseHeld {
		return Live, "another command, or a process that it started, holds the repository's lease: wait for it, or stop it"
	}
	blind := e.gits.BlindTo(file.stamp.Owner)
	age := e.now.Sub(file.stamp.Modified)
	old := e.staleAfter > 0 && age > e.staleAfter
	run, witnessed := witness(e.runs, file)
	switch {
	case witnessed && run.Detached && run.Outcome == runlog.NoEnd && !old:
		return Unknown, "the lease file was replaced during " + describe(run) +
			", so that it may still be running: even with Options.Exclusive, only Options.StaleAfter makes the lock stale"
	case witnessed && (blind == "" || run.Outcome != runlog.NoEnd):
		return Stale, "it appeared during " + describe(run) + ", and no git is using the repository"
	case e.exclusive:
		return Stale, "no git is using the repository, and Options.Exclusive rules out a hidden one"
	case blind != "":
		return Unknown, blind + ", so Options.StaleAfter does not apply: set Options.Exclusive if no other git uses the repository"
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

// presumedLength is how long a run whose runner died is taken to have lasted.
// Without a bound, it would explain a hidden git's live lock days later.
const presumedLength = 15 * time.Minute

// witness returns the run that can have left the file. One that may still be
// running wins over the others.
func witness(runs []runlog.Run, file suspect) (found runlog.Run, ok bool) {
	for _, run := range runs {
		if !run.Saw(file.stamp) || !gitdir.Within(run.Repo, file.Path) {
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
