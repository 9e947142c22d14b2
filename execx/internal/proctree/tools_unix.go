//go:build unix

package proctree

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/procsafe/procsafe/internal/proctable"
)

// ToolName matches the program names of Terraform and OpenTofu, with a version
// or with the suffix that a wrapper gives the real one. grep -E reads it too.
const ToolName = `^(terraform|tofu|opentofu)([-_.]?(v?[0-9].*|bin|real|orig))?( \(deleted\))?$`

var toolName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(ToolName) })

// toolScanInterval is how soon a tool that a wrapper starts during the stop is
// seen. Terraform takes longer than that to reach its state.
const toolScanInterval = 40 * time.Millisecond

type identity struct {
	pid   int
	start uint64
}

func (m member) identity() identity { return identity{m.PID, m.Start} }

// A toolStop is how far [Tree.AskTools] has come.
type toolStop struct {
	signalled, paused, filters map[identity]bool // nil until a tool is seen
	askedLeader, askedRest     bool
}

// AskTools does the next step of stopping each Terraform in the tree with one
// signal, and is called until the tree has ended. It reports false, having done
// nothing, as long as it has seen no tool. tell hears of each step before it.
//
// Nobody can know whether a wrapper forwards a signal, so none gets one while a
// tool runs below it. That goes for a wrapper that is named like the tool too.
func (t *Tree) AskTools(sig syscall.Signal, tell func(Step)) bool {
	stop := &t.tools
	if time.Since(t.scanned) > toolScanInterval {
		t.Scan()
	}
	tools, wrappers := t.findTools()
	if stop.signalled == nil {
		if len(tools) == 0 {
			return false
		}
		stop.signalled, stop.paused, stop.filters = map[identity]bool{}, map[identity]bool{}, map[identity]bool{}
		if leader, ok := t.evidence.known[t.group.id]; ok && stop.askedLeader {
			stop.signalled[leader.identity()] = true
		}
		t.wake()
	}
	signalOnce := func(m member, sig syscall.Signal) {
		if !stop.signalled[m.identity()] {
			tell(Step(fmt.Sprint("signal ", m.PID)))
			// It fails before the signal is sent, as for lack of descriptors, or for good.
			stop.signalled[m.identity()] = signalProcess(m.Process, sig) == nil
			_ = signalProcess(m.Process, unix.SIGCONT)
		}
	}
	if len(tools) == 0 {
		t.endScript(sig, signalOnce, tell)
		return true
	}
	if slices.ContainsFunc(tools, func(m member) bool { return !stop.signalled[m.identity()] }) {
		t.pauseScript(wrappers, tell)
	}
	for _, tool := range tools {
		_, isWrapper := wrappers[tool.PID]
		switch supervisors := t.supervisors(tool); {
		case isWrapper:
		case len(supervisors) > 0: // it may be stopping its tool already
			signalOnce(supervisors[0], sig)
		case !tool.Ignores(sig): // as one started with & does, until it has its handler
			signalOnce(tool, sig)
		}
	}
	return true
}

// findTools returns the running tools, and their ancestors in the tree by pid.
func (t *Tree) findTools() (tools []member, wrappers map[int]member) {
	wrappers = map[int]member{}
	for _, m := range t.living {
		if m.Forked || t.tools.paused[m.identity()] {
			continue
		}
		program, _ := proctable.Exe(m.PID) // another user's has only its name
		if !toolName().MatchString(m.Comm) && !toolName().MatchString(filepath.Base(program)) || !t.stillRuns(m) {
			continue
		}
		tools = append(tools, m)
		for parent, ok := t.evidence.known[m.PPID]; ok && wrappers[parent.PID].PID == 0; parent, ok = t.evidence.known[parent.PPID] {
			wrappers[parent.PID] = parent
		}
	}
	return tools, wrappers
}

// pauseScript keeps the wrappers from starting their next step when the tool
// ends. It also notes the filters, such as tee, that pass the output on.
func (t *Tree) pauseScript(wrappers map[int]member, tell func(Step)) {
	written, supervisors := map[string]bool{}, map[int]bool{}
	for _, m := range t.living {
		for _, fd := range []int{1, 2} {
			target, _ := proctable.Descriptor(m.PID, fd) // one that cannot be read is no pipe of ours
			written[target] = strings.HasPrefix(target, "pipe:")
		}
		for _, supervisor := range t.supervisors(m) {
			supervisors[supervisor.PID] = true
		}
	}
	for _, m := range t.living {
		_, isWrapper := wrappers[m.PID]
		input, _ := proctable.Descriptor(m.PID, 0)
		switch id := m.identity(); {
		case t.tools.paused[id] || t.tools.filters[id] || t.tools.signalled[id]:
		case !isWrapper && written[input]:
			tell(Step(fmt.Sprint("spare ", m.PID)))
			t.tools.filters[id] = true
		case isWrapper && m.nested == "" && !supervisors[m.PID] && !mayServeTool(m, written):
			tell(Step(fmt.Sprint("pause ", m.PID)))
			t.tools.paused[id] = signalProcess(m.Process, unix.SIGSTOP) == nil
		}
	}
}

// mayServeTool reports whether pausing a wrapper could block the tool: it reads
// one of the pipes, or has a socket or a terminal of its own. Terragrunt does.
func mayServeTool(wrapper member, pipes map[string]bool) bool {
	descriptors, err := os.ReadDir(proctable.Path(wrapper.PID, "fd"))
	return err != nil || slices.ContainsFunc(descriptors, func(fd os.DirEntry) bool {
		path := proctable.Path(wrapper.PID, "fd/"+fd.Name())
		target, _ := os.Readlink(path) // it has been closed
		if pipes[target] {
			link, err := os.Lstat(path) // its mode is that of the descriptor
			return err != nil || link.Mode()&0o400 != 0
		}
		return target == "/dev/ptmx" || strings.HasPrefix(target, "socket:") && !slices.Contains([]string{"0", "1", "2"}, fd.Name())
	})
}

// endScript comes once the tools have ended. Filters end with their input, and
// what starts later is the clean-up.
func (t *Tree) endScript(sig syscall.Signal, signalOnce func(member, syscall.Signal), tell func(Step)) {
	stop := &t.tools
	if !stop.askedRest {
		t.Scan()
		if tools, _ := t.findTools(); len(tools) > 0 || t.unread {
			return
		}
		tell("asked rest")
	}
	for _, m := range t.living {
		switch id := m.identity(); {
		case stop.paused[id]:
			signalOnce(m, fatalSignal(m))
		case stop.askedRest || stop.filters[id] || len(t.supervisors(m)) > 0:
		case m.Ignores(sig): // a shell's background job, which would sit out the grace
			signalOnce(m, unix.SIGTERM)
		default:
			signalOnce(m, sig)
		}
	}
	stop.askedRest = true
}

// fatalSignal returns one that a script does not survive. After a trap it would go
// on, and so does bash after SIGINT. Bash runs its EXIT trap for any of these.
func fatalSignal(m member) syscall.Signal {
	for _, sig := range []syscall.Signal{unix.SIGTERM, unix.SIGHUP, unix.SIGUSR1} {
		if !m.Ignores(sig) && !m.Catches(sig) {
			return sig
		}
	}
	if m.Ignores(unix.SIGHUP) {
		return unix.SIGTERM
	}
	return unix.SIGHUP
}
