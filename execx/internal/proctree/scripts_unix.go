//go:build unix

package proctree

import (
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/procsafe/procsafe/internal/proctable"
)

const (
	// pauseRounds bounds the chase of scripts that start scripts.
	pauseRounds = 8
	// forwardWait is how long a trap gets to pass the signal on.
	forwardWait = 100 * time.Millisecond
)

// A reach says which scripts to pause.
type reach int

const (
	wrappersAlone reach = iota // those above a tool that has just been found
	everyScript                // also those that run beside the tools
)

// pauseScripts finds the tools, and keeps the scripts from starting anything. One
// may fork until it is paused, so it looks again until nothing is new.
func (s *toolStop) pauseScripts(reach reach) cast {
	t := s.Tree
	everyone := t.cast()
	for range pauseRounds {
		if found := s.aimAtTools(everyone); !found && reach == wrappersAlone {
			break
		}
		if !s.pauseOnce(everyone, reach) {
			break
		}
		t.Scan()
		everyone = t.cast()
	}
	return everyone
}

func (s *toolStop) pauseOnce(everyone cast, reach reach) (pausedAny bool) {
	plumbing := plumbingOf(everyone)
	for _, a := range everyone.all {
		isScript := a.Wrapper || reach == everyScript && a.isShell && a.isRunByScripts()
		switch {
		case a.Paused || a.Released || a.Target || a.isSupervisor || a.nested != ownRun:
		case !a.Wrapper && plumbing.isFilter(a):
			a.Spared = true
		case !isScript:
		case !plumbing.servesTool(a):
			pausedAny = a.pause() || pausedAny
		case !a.isTool:
			// It cannot be paused, but it will not go on before the tool's output ends.
			s.Tree.held.keepOpen(plumbing.toolOutputsReadBy(a))
		}
	}
	return pausedAny
}

// isRunByScripts reports whether nothing but scripts lies between the leader and a.
// A shell below anything else may be a provisioner, for which a tool is waiting.
func (a *actor) isRunByScripts() bool {
	top := a
	for _, top = range a.ancestors() {
		if !top.isShell && (!top.Wrapper || top.isTool) {
			return false
		}
	}
	return top.isLeader
}

// letScriptsForward runs the traps of the scripts above the targets. A trap that
// signals the tool must find it alive, or under "set -e" its upload is skipped. So
// the targets stand still meanwhile: whatever is forwarded stays pending, and shows
// that ours is not needed. The scripts are then paused again, so that one which
// forwards late finds the tool gone.
func (s *toolStop) letScriptsForward(everyone cast) {
	t, sig := s.Tree, s.Policy.Signal
	targets := everyone.where((*actor).isOwed)
	scripts := everyone.where(func(script *actor) bool {
		above := func(target *actor) bool { return slices.Contains(target.ancestors(), script) }
		waiting := script.isShell && script.Paused && !script.Asked
		return waiting && slices.ContainsFunc(targets, above) && script.traps(sig)
	})
	// Should the script exit, the kernel hangs up on a stopped job, unless it is in
	// the group that leads its session.
	mustNotPause := func(a *actor) bool { return a.PGID != a.SID || a.nested != ownRun }
	if len(scripts) == 0 || slices.ContainsFunc(targets, mustNotPause) {
		return
	}
	for _, target := range targets {
		target.pause()
	}
	s.Await(forwardWait, func() bool { return !slices.ContainsFunc(targets, (*actor).isMoving) })
	for _, script := range scripts {
		script.Finishing = true
		script.send(sig)
		script.resume()
	}
	s.Await(forwardWait, func() bool {
		return !slices.ContainsFunc(targets, func(a *actor) bool {
			return !proctable.IsPending(a.PID, sig, unix.SIGINT, unix.SIGTERM)
		})
	})
	for _, script := range scripts {
		script.pause()
	}
	t.Scan()
	for _, a := range s.pauseScripts(everyScript).all {
		if everyone.byPID[a.PID] == nil && !a.Target { // a trap has started it
			a.Spared, a.Finishing, a.Asked = true, a.isShell, true
		}
	}
}

func (a *actor) isMoving() bool {
	now, same := a.Reread()
	return same && !now.Dead() && now.State != 'T'
}

// releaseScripts comes once the tools have ended. A script that traps the signal
// gets it and may finish. Any other gets one that ends it before its next step.
func (s *toolStop) releaseScripts(everyone cast) {
	sig := s.Policy.Signal
	scripts := everyone.where(func(a *actor) bool {
		return (a.Paused || a.Wrapper) && !a.Released && a.nested == ownRun
	})
	for _, script := range scripts {
		script.Released, script.Finishing = true, script.Finishing || script.traps(sig)
		if !script.Finishing {
			script.send(script.fatalSignal(sig))
		} else if !script.Asked {
			script.send(sig)
		}
	}
	// Children first: the kernel hangs up on stopped ones when the leader dies.
	for _, script := range scripts {
		script.resume()
	}
	// One that could not be paused must get to see its signal before the tool's end.
	if len(scripts) > 0 {
		s.lastRelease = time.Now()
	} else if time.Since(s.lastRelease) > forwardWait {
		s.Tree.held.letEnd()
	}
}
