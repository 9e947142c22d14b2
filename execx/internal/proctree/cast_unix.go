//go:build unix

package proctree

import (
	"cmp"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/procsafe/procsafe/internal/proctable"
)

// toolName matches the program names of Terraform and OpenTofu, with a version
// or with the suffix that a wrapper gives the real one.
var toolName = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(terraform|tofu|opentofu)([-_.]?(v?[0-9].*|bin|real|orig))?$`)
})

var shellNames = []string{"sh", "bash", "dash", "ash", "zsh", "ksh", "ksh93", "mksh"}

// An actor is a living member, with its part in the stop.
type actor struct {
	member
	*standing
	reporter *reporter // of the Progress that holds the standing
	parent   *actor    // nil if that is no living member

	program         string // the base name of its executable
	isShell, isTool bool
	isLeader        bool
	isSupervisor    bool // the runner of a nested run
}

// A cast is the actors of one moment. Watchdogs are left out: they get no signal
// but SIGKILL, since they would take it for one that has reached their tool too.
type cast struct {
	all   []*actor // the youngest first
	byPID map[int]*actor
}

// cast looks at what the members of the last scan are running now.
func (t *Tree) cast() cast {
	if t.progress.Members == nil {
		t.progress.Members = map[string]*standing{}
	}
	t.inspected = time.Now()
	c := cast{byPID: map[int]*actor{}}
	for _, m := range t.living {
		now, same := m.Reread()
		if !same || now.Dead() || m.isWatchdog {
			continue
		}
		m.Process = now
		key := fmt.Sprint(m.PID, "@", m.Start)
		t.progress.Members[key] = cmp.Or(t.progress.Members[key], &standing{})
		a := &actor{member: m, standing: t.progress.Members[key], reporter: &t.reporter}
		a.isLeader = m.PID == t.group.id
		a.identify()
		c.all, c.byPID[m.PID] = append(c.all, a), a
	}
	for _, a := range c.all {
		if parent := c.byPID[a.PPID]; parent != nil && parent.Start <= a.Start {
			a.parent = parent
		}
		for _, supervisor := range t.evidence.supervisors(a.member) {
			if runner := c.byPID[supervisor.PID]; runner != nil {
				runner.isSupervisor = true
			}
		}
	}
	slices.SortFunc(c.all, func(a, b *actor) int {
		return cmp.Or(cmp.Compare(b.Start, a.Start), cmp.Compare(b.PID, a.PID))
	})
	return c
}

func (a *actor) identify() {
	path, _ := proctable.Exe(a.PID) // another user's process has only its name
	program := strings.TrimSuffix(filepath.Base(path), " (deleted)")
	a.program = program
	a.isShell = slices.Contains(shellNames, program) || slices.Contains(shellNames, a.Comm)
	if program == "busybox" { // a script goes by its own name
		argv, _ := proctable.Argv(a.PID)
		a.isShell = len(argv) > 0 && slices.Contains(shellNames, filepath.Base(argv[0]))
	}
	named := toolName().MatchString(a.Comm) || toolName().MatchString(program)
	// A script, or a child between fork and exec, can have the name too.
	treatedAsScript := a.Wrapper && (a.Paused || a.Released)
	a.isTool = named && !a.isShell && !a.Forked && !treatedAsScript
}

// isProvider goes by as much of the name as the kernel keeps.
func (a *actor) isProvider() bool { return a.Comm == "terraform-provi" }

// ancestors returns those in the tree, from the parent up.
func (a *actor) ancestors() (above []*actor) {
	for parent := a.parent; parent != nil && !slices.Contains(above, parent); parent = parent.parent {
		above = append(above, parent)
	}
	return above
}

func (a *actor) isBelow(match func(*actor) bool) bool {
	return slices.ContainsFunc(a.ancestors(), match)
}

func (c cast) has(match func(*actor) bool) bool { return slices.ContainsFunc(c.all, match) }

func (c cast) where(match func(*actor) bool) []*actor {
	return slices.DeleteFunc(slices.Clone(c.all), func(a *actor) bool { return !match(a) })
}

// tools leaves out the wrappers that go by the tool's name, such as a version
// manager's, since nobody can know whether they forward a signal.
func (c cast) tools() []*actor {
	tools := c.where(func(a *actor) bool { return a.isTool })
	var wrappers []*actor
	for _, inner := range tools {
		for _, outer := range inner.ancestors() {
			if outer.isTool && outer.standsInFor(inner) {
				wrappers = append(wrappers, outer)
			}
		}
	}
	return slices.DeleteFunc(tools, func(a *actor) bool { return slices.Contains(wrappers, a) })
}

// standsInFor tells a wrapper, which passes its own command on, from a real tool
// whose provisioner runs another.
func (a *actor) standsInFor(inner *actor) bool {
	if a.isSupervisor || !toolName().MatchString(a.program) {
		return true
	}
	outerDir, _ := proctable.Cwd(a.PID)
	innerDir, _ := proctable.Cwd(inner.PID)
	innerArgs, outerArgs := inner.args(), a.args()
	sameChdir := slices.ContainsFunc(innerArgs, func(arg string) bool {
		return strings.HasPrefix(arg, "-chdir") && slices.Contains(outerArgs, arg)
	})
	return subcommand(innerArgs) == subcommand(outerArgs) && (innerDir == outerDir || sameChdir)
}

func (a *actor) args() []string {
	argv, _ := proctable.Argv(a.PID)
	return argv[min(1, len(argv)):]
}

func subcommand(args []string) string {
	if at := slices.IndexFunc(args, func(arg string) bool { return !strings.HasPrefix(arg, "-") }); at >= 0 {
		return args[at]
	}
	return ""
}
