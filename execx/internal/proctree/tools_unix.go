//go:build unix

package proctree

import (
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/procsafe/procsafe/internal/proctable"
)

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
func (t *Tree) followTools(sig syscall.Signal) {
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
		tool.Target, added = true, true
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

func (a *actor) isCleanUp() bool {
	argv, _ := proctable.Argv(a.PID)
	argv = argv[min(1, len(argv)):]
	at := slices.IndexFunc(argv, func(arg string) bool { return !strings.HasPrefix(arg, "-") })
	return at >= 0 && slices.Contains(cleanUpCommands, argv[at])
}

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

// askRest signals what was left when the tools had ended. What starts later is the
// clean-up.
func (t *Tree) askRest(everyone cast, sig syscall.Signal) {
	if !t.progress.AskedRest {
		for _, a := range everyone.all {
			spared := a.Spared || a.isBelow(func(above *actor) bool { return above.Spared })
			a.Due = !spared && !a.Released
		}
		t.progress.AskedRest = true
		t.report()
	}
	finishing := slices.ContainsFunc(everyone.all, func(a *actor) bool { return a.Finishing })
	for _, a := range everyone.all {
		switch {
		case !a.Due || a.Asked || len(t.supervisors(a.member)) > 0:
		case !a.Ignores(sig) && !a.isProvider():
			t.send(a, sig)
		case !finishing:
			// A shell's background job, or a provider, would sit out the grace. While a
			// script is finishing, it may be the tunnel that its upload needs.
			t.send(a, unix.SIGTERM)
		}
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
