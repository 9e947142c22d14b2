//go:build unix

package proctree

import (
	"maps"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/procsafe/procsafe/internal/proctable"
)

// restPatience is how long a daemon gets to end at the first signal, once the tools
// have. It may have taken SIGINT for a lost connection, and would then never end.
const restPatience = 2 * time.Second

// cleanUpCommands are what a script runs to keep the state after an interrupt.
var cleanUpCommands = []string{"state", "output", "show", "force-unlock", "workspace", "version"}

// askTools begins a stop in which each Terraform gets exactly one signal. At a
// second it would drop its state, and without its providers it could not finish
// the resources in flight. So nothing else is signalled until the tools have ended.
func (s Stop) askTools(cause Cause) {
	t, sig := s.Tree, s.Policy.Signal
	if t.progress.AskedRest {
		return
	}
	// The scripts come first, or one would answer the tool's end with its next step.
	everyone := t.pauseScripts(everyScript)
	if !slices.ContainsFunc(everyone.all, func(a *actor) bool { return a.Target }) {
		t.aimAtSteps(everyone)
	}
	s.listen(cause, everyone)
	s.letScriptsForward(t.cast())
	t.askTargets(t.cast(), sig)
}

// followTools asks the tools that start later, and the rest once all have ended.
func (s Stop) followTools() {
	t, sig := s.Tree, s.Policy.Signal
	if time.Since(t.scanned) > lateScanInterval {
		t.Scan()
	}
	everyone := t.pauseScripts(wrappersAlone)
	running := func() bool {
		return slices.ContainsFunc(everyone.all, func(a *actor) bool { return a.Target })
	}
	if !running() && !t.progress.AskedRest {
		t.Scan() // a wrapper may have just started another
		everyone = t.pauseScripts(wrappersAlone)
	}
	for _, late := range everyone.where((*actor).isOwed) {
		// It has been running unnoticed, as one that was taken for a wrapper.
		if isSince(s.Signs.Witnessed, late.Start+1) && !late.Ignores(sig) {
			late.noteAsked()
		}
	}
	if t.askTargets(everyone, sig); !running() && !t.unread {
		t.releaseScripts(everyone, sig)
		t.askRest(everyone, sig)
	}
}

// aimAtTools makes targets of the tools that are none yet.
func (t *Tree) aimAtTools(everyone cast) (added bool) {
	for _, tool := range everyone.tools() {
		if tool.Target || tool.isBelow(func(a *actor) bool { return a.Finishing }) && tool.isCleanUp() {
			continue
		}
		tool.Target, added, t.progress.SawTool = true, true, true
		for _, wrapper := range tool.ancestors() {
			wrapper.Wrapper = true
		}
	}
	return added
}

// aimAtSteps is for a tree without a tool. The targets are then what the script is
// running, or the leader if that is no script. Either may be a tool under a name
// that we do not know, so their children are left to them.
func (t *Tree) aimAtSteps(everyone cast) {
	for _, a := range everyone.all {
		a.Target = !a.isShell && t.isRunByScripts(a)
	}
}

func (a *actor) isCleanUp() bool { return slices.Contains(cleanUpCommands, subcommand(a.args())) }

// isOwed reports whether a target has yet to get its signal.
func (a *actor) isOwed() bool { return a.Target && (!a.Asked || a.isTool && !a.AskedAsTool) }

func (a *actor) noteAsked() { a.Asked, a.AskedAsTool = true, a.AskedAsTool || a.isTool }

func (t *Tree) askTargets(everyone cast, sig syscall.Signal) {
	for _, target := range everyone.where(func(a *actor) bool { return a.isOwed() || a.Target && a.Paused }) {
		t.held.keepWritable(target.PID)
		switch supervisors := t.supervisors(target.member); {
		case !target.isOwed(): // the runner died before it could resume it
		case len(supervisors) > 0:
			// Its own runner may be stopping it already. A watchdog alone surely is.
			target.noteAsked()
			if runner := everyone.byPID[supervisors[0].PID]; runner != nil && !runner.Asked {
				runner.Target = true
				t.send(runner, sig)
			}
		case proctable.IsPending(target.PID, sig, unix.SIGINT, unix.SIGTERM):
			target.noteAsked()
		case !target.Ignores(sig):
			t.send(target, sig)
		case target.isTool:
			// One that was started with & is deaf until it has its handler.
		default:
			t.send(target, unix.SIGTERM)
		}
		t.resume(target)
	}
}

// askLateTools is for the other Targets: a tool that starts after their signal
// would begin a whole apply, and be killed in the middle.
func (t *Tree) askLateTools(everyone cast, sig syscall.Signal) {
	for _, tool := range everyone.tools() {
		late := !tool.Spared && !tool.AskedAsTool && tool.nested == ""
		if late && !t.progress.Blind && !tool.Ignores(sig) && !tool.isCleanUp() {
			t.send(tool, sig)
		}
	}
}

// askRest signals what was left when the tools had ended, and what that starts, as
// a loop around a tunnel does. What else starts later is a script's clean-up.
func (t *Tree) askRest(everyone cast, sig syscall.Signal) {
	first := !t.progress.AskedRest
	hadTraps := slices.ContainsFunc(slices.Collect(maps.Values(t.progress.Members)), func(s *standing) bool { return s.Finishing })
	finishing := slices.ContainsFunc(everyone.all, func(a *actor) bool { return a.Finishing })
	if t.progress.AskedRest = true; t.restAsked.IsZero() || finishing {
		t.restAsked = time.Now()
	}
	impatient := t.progress.SawTool && time.Since(t.restAsked) > restPatience
	for _, a := range slices.Backward(everyone.all) { // a loop before its child
		switch {
		case a.Due || a.Spared || a.Released:
		case a.isBelow(func(above *actor) bool { return above.Spared || above.Released && !first }):
			a.Spared = true
		default:
			a.Due = first || !hadTraps || a.isBelow(func(above *actor) bool { return above.Due })
		}
		deaf := a.Ignores(sig) || a.isProvider() || a.outlives(sig)
		switch {
		case !a.Due || a.Insisted || len(t.supervisors(a.member)) > 0:
		case !a.Asked && !deaf:
			t.send(a, sig)
		case !a.Asked && !finishing, impatient:
			// While a script is finishing, this may be the tunnel that its upload needs.
			a.Insisted = true
			t.send(a, unix.SIGTERM)
		}
	}
	if first {
		t.report()
	}
}

// send gives a member its signal.
func (t *Tree) send(a *actor, sig syscall.Signal) {
	before := *a.standing
	a.noteAsked()
	t.report()
	if signalProcess(a.Process, sig) != nil { // nothing was sent, as for lack of descriptors
		*a.standing = before
	}
}
