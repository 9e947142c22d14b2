//go:build unix

package proctree

import (
	"maps"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/procsafe/procsafe/internal/proctable"
)

// restPatience is how long a daemon gets to end at the first signal, once the tools
// have. It may have taken SIGINT for a lost connection, and would then never end.
const restPatience = 2 * time.Second

// cleanUpCommands are what a script runs to keep the state after an interrupt.
var cleanUpCommands = []string{"state", "output", "show", "force-unlock", "workspace", "version"}

// A toolStop gives each Terraform exactly one signal. At a second it would drop its
// state, and without its providers it could not finish the resources in flight. So
// nothing else is signalled until the tools have ended.
type toolStop struct {
	Stop
	restAsked   time.Time // see restPatience
	lastRelease time.Time // of a script
}

func (s *toolStop) begin(cause Cause) {
	if s.Tree.progress.AskedRest {
		return // by a runner that has died since
	}
	// The scripts come first, or one would answer the tool's end with its next step.
	everyone := s.pauseScripts(everyScript)
	if !everyone.hasTarget() {
		everyone.aimAtSteps()
	}
	s.listen(cause, everyone)
	s.letScriptsForward(s.Tree.cast())
	s.askTargets(s.Tree.cast())
}

// follow asks the tools that start later, and the rest once all have ended.
func (s *toolStop) follow() {
	t := s.Tree
	if time.Since(t.scanned) > lateScanInterval {
		t.Scan()
	}
	everyone := s.pauseScripts(wrappersAlone)
	if !everyone.hasTarget() && !t.progress.AskedRest {
		t.Scan() // a wrapper may have just started another
		everyone = s.pauseScripts(wrappersAlone)
	}
	for _, late := range everyone.where((*actor).isOwed) {
		// It has been running unnoticed, as one that was taken for a wrapper.
		if isSince(s.Signs.Witnessed, late.Start+1) && !late.Ignores(s.Policy.Signal) {
			late.noteAsked()
		}
	}
	s.askTargets(everyone)
	if !everyone.hasTarget() && !t.unread {
		s.releaseScripts(everyone)
		s.askRest(everyone)
	}
}

func (c cast) hasTarget() bool { return c.has(func(a *actor) bool { return a.Target }) }

// aimAtTools makes targets of the tools that are none yet.
func (s *toolStop) aimAtTools(everyone cast) (added bool) {
	for _, tool := range everyone.tools() {
		inTrap := tool.isBelow(func(a *actor) bool { return a.Finishing })
		if tool.Target || inTrap && tool.isCleanUp() {
			continue
		}
		tool.Target, added, s.Tree.progress.SawTool = true, true, true
		for _, wrapper := range tool.ancestors() {
			wrapper.Wrapper = true
		}
	}
	return added
}

// aimAtSteps is for a tree without a tool. The targets are then what the script is
// running, or the leader if that is no script. Either may be a tool under a name
// that we do not know, so their children are left to them.
func (c cast) aimAtSteps() {
	for _, a := range c.all {
		a.Target = !a.isShell && a.isRunByScripts()
	}
}

func (a *actor) isCleanUp() bool { return slices.Contains(cleanUpCommands, subcommand(a.args())) }

// isOwed reports whether a target has yet to get its signal.
func (a *actor) isOwed() bool { return a.Target && (!a.Asked || a.isTool && !a.AskedAsTool) }

func (a *actor) noteAsked() { a.Asked, a.AskedAsTool = true, a.AskedAsTool || a.isTool }

// askTargets gives each target that is owed one its signal, and lets it run.
func (s *toolStop) askTargets(everyone cast) {
	t, sig := s.Tree, s.Policy.Signal
	for _, target := range everyone.where(func(a *actor) bool { return a.isOwed() || a.Target && a.Paused }) {
		t.held.keepWritable(target.PID)
		switch supervisors := t.evidence.supervisors(target.member); {
		case !target.isOwed(): // the runner died before it could resume it
		case len(supervisors) > 0:
			// Its own runner may be stopping it already. A watchdog alone surely is.
			target.noteAsked()
			if runner := everyone.byPID[supervisors[0].PID]; runner != nil && !runner.Asked {
				runner.Target = true
				runner.send(sig)
			}
		case proctable.IsPending(target.PID, sig, unix.SIGINT, unix.SIGTERM):
			target.noteAsked()
		case !target.Ignores(sig):
			target.send(sig)
		case target.isTool:
			// One that was started with & is deaf until it has its handler.
		default:
			target.send(unix.SIGTERM)
		}
		target.resume()
	}
}

// askRest signals what was left when the tools had ended, and what that starts, as
// a loop around a tunnel does. What else starts later is a script's clean-up.
func (s *toolStop) askRest(everyone cast) {
	t, sig := s.Tree, s.Policy.Signal
	first := !t.progress.AskedRest
	t.progress.AskedRest = true
	finishing := everyone.has(func(a *actor) bool { return a.Finishing })
	if s.restAsked.IsZero() || finishing {
		s.restAsked = time.Now()
	}
	impatient := t.progress.SawTool && time.Since(s.restAsked) > restPatience
	mayBeCleanUp := !first && t.progress.hadTraps()
	for _, a := range slices.Backward(everyone.all) { // a loop before its child
		switch {
		case a.Due || a.Spared || a.Released:
		case a.isBelow(func(above *actor) bool { return above.Spared || above.Released && !first }):
			a.Spared = true
		default:
			a.Due = !mayBeCleanUp || a.isBelow(func(above *actor) bool { return above.Due })
		}
		deaf := a.Ignores(sig) || a.isProvider() || a.outlives(sig)
		switch {
		case !a.Due || a.Insisted || t.evidence.isSupervised(a.member):
		case !a.Asked && !deaf:
			a.send(sig)
		case !a.Asked && !finishing, impatient:
			// While a script is finishing, this may be the tunnel that its upload needs.
			a.Insisted = true
			a.send(unix.SIGTERM)
		}
	}
	if first {
		t.report()
	}
}

// hadTraps reports whether any script, alive or not, was left to finish.
func (p Progress) hadTraps() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(p.Members)), func(s *standing) bool { return s.Finishing })
}
