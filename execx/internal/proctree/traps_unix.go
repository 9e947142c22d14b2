//go:build unix

package proctree

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/internal/proctable"
)

// maxScript is far more than a script that people write.
const maxScript = 1 << 20

// firstShellDescriptor is the lowest that a shell takes for itself, as for its script.
const firstShellDescriptor = 10

// trapCommand captures the action and the signals of a trap, or matches a comment.
var trapCommand = sync.OnceValue(func() *regexp.Regexp {
	const word = `(?:'[^']*'|"(?:[^"\\]|\\.)*"|\\.|[^\s'"\\;])+`
	return regexp.MustCompile(`(?ms)^[ \t]*#[^\n]*|\btrap[ \t]+(?:--[ \t]+)?(` + word + `)((?:[ \t]+["']?\w+["']?)+)`)
})

// traps reports whether the process has arranged to outlive sig.
//
// The kernel cannot say that of a shell. One that waits for a command catches
// SIGINT, trap or not, and one that was started with & ignores it. So the script
// must name the signal too.
func (a *actor) traps(sig syscall.Signal) bool {
	switch {
	case !a.isShell:
		return a.Catches(sig)
	case !a.Catches(sig) && (!a.Ignores(sig) || a.Forked):
		return false
	}
	texts, _ := proctable.Argv(a.PID) // with the script of -c
	descriptors, _ := descriptorsOf(a.PID)
	for _, d := range descriptors {
		if d.number >= firstShellDescriptor && d.reads && d.isRegular() {
			text, _ := disk.ReadLimited(d.path, maxScript)
			texts = append(texts, string(text))
		}
	}
	return slices.ContainsFunc(texts, func(text string) bool { return hasTrap(text, sig) })
}

func hasTrap(script string, sig syscall.Signal) bool {
	name := unix.SignalName(sig)
	names := []string{name, strings.TrimPrefix(name, "SIG"), strconv.Itoa(int(sig))}
	for _, trap := range trapCommand().FindAllStringSubmatch(script, -1) {
		for word := range strings.FieldsSeq(strings.ToUpper(trap[2])) {
			if trap[1] != "-" && slices.Contains(names, strings.Trim(word, `"'`)) {
				return true
			}
		}
	}
	return false
}

// outlives reports whether a is a shell that may go on after sig, without a trap.
func (a *actor) outlives(sig syscall.Signal) bool {
	return a.isShell && sig == unix.SIGINT && a.Catches(sig) && !a.traps(sig)
}

// fatalSignal returns the signal that ends a script which does not trap sig. Bash
// outlives SIGINT if its command does. It runs its EXIT trap for any of these, and
// a trap that traps could not find, as in a sourced file, is likely to have SIGTERM.
func (a *actor) fatalSignal(sig syscall.Signal) syscall.Signal {
	if !a.isShell && !a.Ignores(sig) {
		return sig
	}
	for _, fatal := range []syscall.Signal{unix.SIGTERM, unix.SIGHUP, unix.SIGUSR1} {
		if !a.Ignores(fatal) && !a.traps(fatal) {
			return fatal
		}
	}
	return unix.SIGTERM
}
